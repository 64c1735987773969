// Earlier runs, each with the prompt, model and settings that made it.

import { signal } from "@preact/signals";
import * as v from "valibot";
import { Reading } from "../debug/reading";
import * as database from "../state/database";
import { Message, Options } from "../state/draft";
import { headerOf } from "../state/outline";
import { python } from "../state/python";
import { Sampling } from "./settings";

export const MAX_RUNS = 50;
const PREFIX = "harmony.run.";

/** A piece of a reply. Text that was written for the model has no score. */
const Scored = v.object({
  text: v.string(),
  score: v.optional(
    v.object({
      /** How many bytes of the reply come before it. */
      at: v.number(),
      chance: v.number(),
      top: v.array(v.object({ text: v.string(), hex: v.string(), chance: v.number() })),
    }),
  ),
});
export type Scored = v.InferOutput<typeof Scored>;

const Run = v.object({
  version: v.literal(1),
  time: v.number(),
  /** The id of the conversation that it was asked of. */
  document: v.optional(v.string()),
  backend: v.picklist(["browser", "worker"]),
  /** The name of the model that answered. */
  model: v.string(),
  /** The name that it was asked for by, which a router may answer with another. */
  asked_for: v.optional(v.string()),
  /** Where it was: the worker's URL, or the hub id or URL of a model in the browser. */
  source: v.optional(v.nullable(v.string())),
  sampling: Sampling,
  options: Options,
  prompt: v.array(Message),
  reading: Reading,
  outcome: v.picklist(["running", "finished", "stopped", "failed"]),
  failure: v.nullable(v.string()),
  /** What the run did that the prompt does not show. */
  notes: v.optional(v.array(v.string())),
  probabilities: v.optional(v.array(Scored)),
  first_token_seconds: v.nullable(v.number()),
  tokens_per_second: v.nullable(v.number()),
});
export type Run = v.InferOutput<typeof Run>;

export const askedFor = (run: Run) => run.asked_for ?? run.model;

/** Newest first. */
export const runs = signal<Run[]>([]);

const keyOf = (run: Run) => `${PREFIX}${run.time}`;

export async function loadRuns(): Promise<void> {
  const stored = (await database.loadAll(PREFIX)).filter((run) => v.is(Run, run));
  const all = new Map([...stored.reverse(), ...runs.value].map((run) => [run.time, run]));
  runs.value = [...all.values()].sort((a, b) => b.time - a.time);
}

/** Saves a run as far as it has got, so that not even a crash takes its text. */
export const saveRun = (run: Run) => database.save(keyOf(run), () => run);

export function keepRun(run: Run): void {
  runs.value = [run, ...runs.value.filter(({ time }) => time !== run.time)];
  saveRun(run);
  if (runs.value.length > MAX_RUNS) forgetRuns(runs.value.slice(MAX_RUNS));
}

export function forgetRuns(unwanted: Run[]): void {
  runs.value = runs.value.filter((run) => !unwanted.includes(run));
  // Where storage is blocked, they lasted only as long as the page.
  database.remove(unwanted.map(keyOf)).catch(() => undefined);
}

/** Text with no channel streams in without a kind, and a run stored by an earlier release may have none. */
export async function withKinds(run: Run): Promise<Run> {
  const { messages } = run.reading;
  if (messages.every(({ kind, is_final_answer }) => kind && is_final_answer !== undefined))
    return run;
  const places = await python.call("outline.outline", { headers: messages.map(headerOf) });
  const sorted = messages.map((message, at) => {
    const { kind, is_final_answer } = places[at] ?? {};
    return { ...message, kind, is_final_answer };
  });
  return { ...run, reading: { ...run.reading, messages: sorted } };
}
