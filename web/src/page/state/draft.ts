// What the user is working on, in the form that is stored and shared. Version 1, which only ever
// gains optional fields.
//
// A card is a Harmony JSON message, except that schemas are JSON text. Text holds a schema that
// is half typed, and keeps what JavaScript's values lose: `1.0`, long integers, the order of keys.
// harmony/browser/page/cards.py turns cards into messages and back.

import * as v from "valibot";
import { DEFAULT_SWITCHES } from "../../runtime/messages";

export const DRAFT_VERSION = 1;
export const ROLES = ["system", "developer", "user", "assistant", "tool"] as const;
export const EFFORTS = ["Low", "Medium", "High"] as const;

const optionalText = v.nullable(v.string());
const Definition = v.object({ name: v.string(), description: optionalText, schema: v.string() });
const Namespace = v.object({
  key: v.string(),
  name: v.string(),
  description: optionalText,
  tools: v.array(Definition),
});
const TextPart = v.object({ type: v.literal("text"), text: v.string() });
const SystemPart = v.object({
  type: v.literal("system_content"),
  model_identity: optionalText,
  reasoning_effort: v.nullable(v.picklist(EFFORTS)),
  conversation_start_date: optionalText,
  knowledge_cutoff: optionalText,
  channel_config: v.nullable(
    v.object({ valid_channels: v.array(v.string()), channel_required: v.boolean() }),
  ),
  tools: v.array(Namespace),
});
const DeveloperPart = v.object({
  type: v.literal("developer_content"),
  instructions: optionalText,
  tools: v.array(Namespace),
  response_formats: v.array(Definition),
});
export const Message = v.object({
  role: v.picklist(ROLES),
  name: optionalText,
  channel: optionalText,
  recipient: optionalText,
  content_type: optionalText,
  content: v.array(v.variant("type", [TextPart, SystemPart, DeveloperPart])),
});
export const Options = v.object({
  mode: v.picklist(["completion", "prefill", "training"]),
  dialect: v.picklist(["reference", "oss", "template"]),
  schemas: v.picklist(["reference", "full"]),
  context_length: v.pipe(v.number(), v.safeInteger(), v.minValue(1)),
  /** Only a prompt that was opened sets these, where it needs them to keep its tokens. */
  calls: v.optional(v.picklist(["recipient-first", "channel-first"])),
  old_reasoning: v.optional(v.picklist(["dropped", "kept"])),
});
/** `cut` marks a message that the model did not get to finish. */
const SharedCard = v.object({ ...Message.entries, cut: v.optional(v.literal(true)) });
const StoredCard = v.object({
  ...SharedCard.entries,
  /** What has been typed in answer to a call, and not yet sent. */
  result: v.optional(v.string()),
  /** The plots that came with a tool's result, as data URLs. */
  images: v.optional(v.array(v.pipe(v.string(), v.startsWith("data:image/")))),
});
/** What something else took the place of: a reply, or JSON that could not be read. */
const Aside = v.union([
  /** `at` is how many messages came before, if it is more than the assistant's last turn. */
  v.object({ reply: v.array(StoredCard), at: v.optional(v.number()) }),
  v.object({ json: v.string() }),
]);

const AnswerKind = v.picklist(["typed", "fixed", "python"]);
/** `others` has what was typed under each of the other kinds. */
const Answer = v.object({
  kind: AnswerKind,
  text: v.string(),
  others: v.optional(v.record(AnswerKind, v.string())),
});
const Variant = v.object({
  name: v.string(),
  effort: v.picklist(["", "low", "medium", "high"]),
  instructions: v.string(),
  model: v.string(),
  server: v.string(),
});
/** The built-in tool. It runs what the model writes, so the page has no field for its answer. */
export const PYTHON_TOOL = "python";
export const CHECK_KINDS = [
  "calls",
  "not_calls",
  "arguments_fit",
  "contains",
  "not_contains",
  "matches",
  "not_matches",
  "python",
  "correct",
] as const;

// What the page has no way to show is left out wherever a draft comes from: it could be code.
const Answers = v.pipe(
  v.record(v.string(), Answer),
  v.transform((answers) =>
    Object.fromEntries(Object.entries(answers).filter(([name]) => name !== PYTHON_TOOL)),
  ),
);
const Check = v.object({
  kind: v.picklist(CHECK_KINDS),
  // Its field has one line, and would hide the break that ends a comment.
  value: v.pipe(
    v.string(),
    v.transform((text) => text.replace(/[\r\n]/g, "")),
  ),
});
const Checks = v.pipe(
  v.array(v.object({ kind: v.string(), value: v.string() })),
  v.transform((checks) => checks.filter(({ kind }) => v.is(Check.entries.kind, kind))),
  v.array(Check),
);

/** How tools answer, by their recipients, and how to evaluate. Numbers are as they were typed. */
const Workbench = v.object({
  answers: v.optional(Answers, {}),
  max_steps: v.optional(v.string(), "8"),
  seconds: v.optional(v.string(), "120"),
  runs: v.optional(v.string(), "10"),
  variants: v.optional(v.array(Variant), []),
  checks: v.optional(Checks, []),
});
export const checkedWorkbench = (data: unknown) => v.parse(Workbench, data);
export const DEFAULT_WORKBENCH = checkedWorkbench({});

/** The part of a draft that a link holds. */
const SharedDraft = v.object({
  version: v.literal(DRAFT_VERSION),
  messages: v.array(SharedCard),
  options: Options,
  /** The text of the Parse view, and whether it is read just as it stands. */
  output: v.string(),
  output_as_pasted: v.optional(v.boolean(), false),
  /** The text of the Compare view, and whether it is first taken out of its log line or quotes. */
  theirs: v.string(),
  theirs_unwrapped: v.optional(v.boolean(), false),
  /** The JSON editor's text as it was typed, until the cards are changed some other way. */
  json: v.optional(optionalText, null),
  workbench: v.optional(Workbench, {}),
  /** The model that an exported request names. */
  model: v.optional(optionalText, null),
  /** The names of the tools and the format that it marks as strict, or "*" for all. */
  strict: v.optional(v.array(v.string()), []),
});
/** The row that a draft stands for, whenever a file of that name with the same row is open. */
const RowOfFile = v.object({
  file: v.string(),
  number: v.number(),
  /** Digests of the row's text in the file, and of the messages that it was opened as. */
  text: v.string(),
  messages: v.string(),
});
export const StoredDraft = v.object({
  ...SharedDraft.entries,
  messages: v.array(StoredCard),
  /** Whether `messages` is what `json` says. */
  json_read: v.optional(v.boolean(), false),
  /** The context length as it was typed, which need not be a number yet. */
  limit: v.optional(optionalText, null),
  /** Sampling settings as they were typed. Null stands for those that were typed last anywhere. */
  sampling: v.optional(v.nullable(v.record(v.string(), v.string())), null),
  /** The JSON that it was opened from. Exports apply the edits to that. */
  original: v.optional(optionalText, null),
  row: v.optional(v.nullable(RowOfFile), null),
  /** Whether `json` is the text of a row that could not be read, and not Harmony JSON. */
  json_is_source: v.optional(v.boolean(), false),
  aside: v.optional(v.array(Aside), []),
  /** What reading its file had to say. */
  notes: v.optional(v.array(v.string()), []),
});

export type Role = (typeof ROLES)[number];
export type Definition = v.InferOutput<typeof Definition>;
export type Namespace = v.InferOutput<typeof Namespace>;
export type SystemPart = v.InferOutput<typeof SystemPart>;
export type DeveloperPart = v.InferOutput<typeof DeveloperPart>;
export type Message = v.InferOutput<typeof Message>;
export type Part = Message["content"][number];
export type Options = v.InferOutput<typeof Options>;
export type StoredCard = v.InferOutput<typeof StoredCard>;
export type Aside = v.InferOutput<typeof Aside>;
export type Answer = v.InferOutput<typeof Answer>;
export type Variant = v.InferOutput<typeof Variant>;
export type Workbench = v.InferOutput<typeof Workbench>;
export type StoredDraft = v.InferOutput<typeof StoredDraft>;

/** A message with an identity that lasts through edits and moves. Ids are never stored. */
export type Card = StoredCard & { id: number };
export type Draft = Omit<StoredDraft, "version" | "messages"> & { messages: Card[] };

export const DEFAULT_OPTIONS: Options = {
  ...DEFAULT_SWITCHES,
  context_length: 131_072,
};

export function toMessage(card: Message): Message {
  const { role, name, channel, recipient, content_type, content } = card;
  return { role, name, channel, recipient, content_type, content };
}

export function toStoredCard(card: StoredCard): StoredCard {
  const { cut, result, images } = card;
  const extras = { ...(cut && { cut }), ...(result && { result }) };
  return { ...toMessage(card), ...extras, ...(images?.length && { images }) };
}

let lastId = 0;

export const toCard = (message: StoredCard): Card => ({ ...toStoredCard(message), id: ++lastId });

/**
 * Cards for `messages`, which are a later state of `before`. A message that is unchanged keeps its
 * card, and one that changed where it stood keeps its id and a result that was typed for it.
 */
export function matchCards(before: Card[], messages: Message[]): Card[] {
  const keyOf = (message: Message) => JSON.stringify(toMessage(message));
  const unchanged = Map.groupBy(before, keyOf);
  const matched = messages.map((message) => unchanged.get(keyOf(message))?.shift());
  const free = new Set([...unchanged.values()].flat());
  return messages.map((message, at) => {
    const old = before[at];
    if (matched[at]) return matched[at];
    if (old?.role !== message.role || !free.has(old)) return toCard(message);
    return { ...toMessage(message), result: old.result, id: old.id };
  });
}

export function newDraft(messages: StoredCard[], rest: Partial<Draft> = {}): Draft {
  const empty = { version: DRAFT_VERSION, messages: [], output: "", theirs: "" };
  const defaults = fromStored({ ...empty, options: DEFAULT_OPTIONS });
  return { ...defaults, ...rest, messages: messages.map(toCard) };
}

/** The JSON editor's text, while the cards do not yet say what it says. */
export const unreadJson = ({ json, json_read }: Draft) => (json_read ? null : json);

/** Each kind of answer has a text of its own, so that a result is never taken for code. */
export function withKind(answer: Answer, kind: Answer["kind"]): Answer {
  // Earlier releases had one text for all kinds, and did not show it under "typed".
  if (answer.kind === "typed" && !answer.others) return { ...answer, kind };
  const texts: Answer["others"] = { ...answer.others, [answer.kind]: answer.text };
  const { [kind]: text = "", ...others } = texts;
  return { kind, text, others };
}

export function toStored(draft: Draft): StoredDraft {
  return { version: DRAFT_VERSION, ...draft, messages: draft.messages.map(toStoredCard) };
}

export function toShared(draft: Draft): v.InferInput<typeof SharedDraft> {
  const { messages, options, output, output_as_pasted, theirs, theirs_unwrapped } = draft;
  const { workbench, model, strict } = withoutServers(draft);
  const isUsed = JSON.stringify(workbench) !== JSON.stringify(DEFAULT_WORKBENCH);
  return {
    version: DRAFT_VERSION,
    messages: messages.map((card) => toStoredCard({ ...card, result: undefined, images: [] })),
    ...{ options, output, theirs, json: null },
    ...(output_as_pasted && { output_as_pasted }),
    ...(theirs_unwrapped && { theirs_unwrapped }),
    ...(isUsed && { workbench }),
    ...(model && { model }),
    ...(strict.length > 0 && { strict }),
  };
}

/** Neither a link nor an imported file says where to send a prompt, and no link tells a server. */
export function withoutServers(draft: Draft): Draft {
  const variants = draft.workbench.variants.map((variant) => ({ ...variant, server: "" }));
  return { ...draft, workbench: { ...draft.workbench, variants } };
}

/** Checks data that came from storage, a file or a link. The error completes "It ...". */
export function checked<Schema extends v.GenericSchema>(schema: Schema, data: unknown, newest = 1) {
  if (v.is(v.object({ version: v.pipe(v.number(), v.gtValue(newest)) }), data)) {
    throw new Error("was made by a newer release of the playground");
  }
  const result = v.safeParse(schema, data, { abortEarly: true });
  if (result.success) return result.output;
  throw new Error(`is damaged at ${v.getDotPath(result.issues[0]) ?? "its start"}`);
}

export function fromStored(data: unknown): Draft {
  const stored = checked(StoredDraft, data, DRAFT_VERSION);
  return { ...stored, messages: stored.messages.map(toCard) };
}

export function fromShared(data: unknown): Draft {
  return withoutServers(fromStored(checked(SharedDraft, data, DRAFT_VERSION)));
}
