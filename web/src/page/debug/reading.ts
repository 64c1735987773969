// What the parser made of some output, as a run stores it. Python sends it as `ParsedTokens`.

import * as v from "valibot";
import { Message } from "../state/draft";
import { KINDS, type Kind } from "../state/messages";

/** A message with the kind that Python gave it. */
const Sorted = v.object({
  ...Message.entries,
  kind: v.nullish(v.picklist(Object.keys(KINDS) as Kind[])),
  is_final_answer: v.optional(v.boolean()),
});

const Repair = v.object({
  code: v.string(),
  message: v.string(),
  message_index: v.nullable(v.number()),
  /** The tokens that it concerns: the first, and one past the last. */
  place: v.tuple([v.number(), v.number()]),
});

export const Reading = v.object({
  tokens: v.object({
    ids: v.array(v.number()),
    pieces: v.array(v.string()),
    controls: v.array(v.number()),
    fragments: v.record(v.string(), v.string()),
  }),
  messages: v.array(Sorted),
  repairs: v.array(Repair),
  finish_reason: v.picklist(["stop", "tool_calls", "length", "content_filter"]),
  /** Whether a stop token ends the last message. */
  closed: v.optional(v.boolean()),
});

export type Sorted = v.InferOutput<typeof Sorted>;
export type Repair = v.InferOutput<typeof Repair>;
export type Reading = v.InferOutput<typeof Reading>;

/** Whether something other than the model ended it. */
export const isCutOff = ({ finish_reason }: Reading) =>
  finish_reason === "length" || finish_reason === "content_filter";
