// Runs a conversation, or a file's rows, several times and in variants, and keeps the results.

import { computed, signal } from "@preact/signals";
import * as v from "valibot";
import type { EventOf } from "../../runtime/client";
import type { CodeInFile, EvaluationPlan, ExportedSuite } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import { exclusively, findModel } from "../run/runner";
import { Sampling, samplingOf } from "../run/settings";
import * as database from "../state/database";
import { earlierEvaluationKey, evaluationKey, type Doc } from "../state/documents";
import { toMessage, type Draft } from "../state/draft";
import * as keptFiles from "../state/kept-files";
import { checkedDraft } from "../state/prompt";
import { python, unlessAborted } from "../state/python";
import { current, draft } from "../state/store";
import { download } from "../ui/transfer";
import { numberIn, startOf, toolsPlan, variantsPlan } from "./plan";
import { jobRunner } from "./sandbox";

const DRAW_MS = 200;
const SAVE_MS = 2000;

const Rate = v.object({
  passed: v.number(),
  runs: v.number(),
  rate: v.number(),
  interval: v.tuple([v.number(), v.number()]),
});
const ChangedRows = v.array(v.object({ row: v.number(), label: v.string(), run: v.number() }));
const Totals = v.object({
  ...Rate.entries,
  against_first: v.nullable(v.picklist(["better", "worse", "unclear"])),
  gained: v.optional(ChangedRows),
  lost: v.optional(ChangedRows),
  checks: v.record(v.string(), Rate),
  /** Runs in which the server failed. They count neither way. */
  errors: v.optional(v.number()),
  mean_tokens: v.number(),
  mean_seconds: v.number(),
  repairs: v.record(v.string(), v.number()),
});
/** A line of `harmony eval`'s output. */
const Result = v.looseObject({
  key: v.string(),
  passed: v.boolean(),
  row: v.number(),
  label: v.string(),
  variant: v.string(),
  run: v.number(),
  checks: v.record(v.string(), v.nullable(v.string())),
  finish_reason: v.string(),
  repairs: v.array(v.string()),
  tokens: v.number(),
  seconds: v.number(),
  error: v.nullable(v.string()),
});
const Evaluation = v.object({
  version: v.literal(1),
  time: v.number(),
  model: v.string(),
  /** The server's address, or where a model in the browser came from. */
  source: v.optional(v.nullable(v.string())),
  sampling: v.optional(Sampling),
  /** The file whose rows were run, if any. */
  file: v.nullable(v.string()),
  /**
   * The messages and settings that it was made with, to tell when they have changed. Empty for
   * results that were opened from a file.
   */
  made_with: v.string(),
  total: v.number(),
  notes: v.array(v.string()),
  results: v.array(Result),
  totals: v.array(v.tuple([v.string(), Totals])),
});
export type Rate = v.InferOutput<typeof Rate>;
export type Result = v.InferOutput<typeof Result>;
export type Evaluation = v.InferOutput<typeof Evaluation>;

/** Those that have been loaded or made, by the keys that they are stored under. */
const evaluations = signal(new Map<string, Evaluation>());
export const evaluation = computed(() => evaluations.value.get(evaluationKey(current.value.id)));
/** The one whose place that took. */
export const earlierEvaluation = computed(() =>
  evaluations.value.get(earlierEvaluationKey(current.value.id)),
);
export const isEvaluating = signal(false);

interface FileOfRows {
  file: File;
  /** All the Python that running its rows would execute. The form shows it. */
  code: CodeInFile[];
}

/** With a file, its rows are run in the place of the conversation for which it was chosen. */
const filesOfRows = signal(new Map<Doc, FileOfRows>());
export const chosenFile = computed(() => filesOfRows.value.get(current.value));

export async function chooseFile(rows: File | Promise<File>, doc = current.value): Promise<void> {
  const file = await rows;
  await useRows(doc, file);
  doc.keep();
  await keptFiles.keepFile(evaluationKey(doc.id), file);
}

let adding: Promise<unknown> = Promise.resolve();

/** Adds a line of JSON to a document's rows, unless it is there, and counts them. */
export function addRow(doc: Doc, row: string): Promise<number> {
  const added = adding.then(async () => {
    await loadEvaluation(doc);
    const file = filesOfRows.value.get(doc)?.file;
    const rows = (await file?.text())?.trimEnd().split("\n") ?? [];
    if (!rows.includes(row)) rows.push(row);
    await chooseFile(new File([`${rows.join("\n")}\n`], file?.name ?? "requests.jsonl"), doc);
    return rows.length;
  });
  adding = added.catch(() => undefined);
  return added;
}

async function useRows(doc: Doc, file: File): Promise<void> {
  const files = new Map([[file.name, file]]);
  const code = await python.call("workbench.code_in_file", {}, { files });
  filesOfRows.value = new Map(filesOfRows.value).set(doc, { file, code });
}

export function forgetFile(): void {
  const others = new Map(filesOfRows.value);
  others.delete(current.value);
  filesOfRows.value = others;
  void keptFiles.forgetFile(evaluationKey(current.value.id));
}

const show = (key: string, shown: Evaluation) =>
  (evaluations.value = new Map(evaluations.peek()).set(key, shown));

function keep(key: string, kept: Evaluation): void {
  show(key, kept);
  database.save(key, () => kept);
}

export const keepEvaluation = (doc: Doc, kept: Evaluation) => keep(evaluationKey(doc.id), kept);

async function load(key: string): Promise<void> {
  const before = evaluations.peek().get(key);
  const stored = await database.load(key);
  if (v.is(Evaluation, stored) && evaluations.peek().get(key) === before) show(key, stored);
}

const loading = new Map<Doc, Promise<unknown>>();

/** Brings back a document's results, and the file whose rows it runs. */
export function loadEvaluation(doc: Doc): Promise<unknown> {
  const keys = [evaluationKey(doc.id), earlierEvaluationKey(doc.id)];
  async function loadRows(): Promise<void> {
    const file = await keptFiles.loadFile(evaluationKey(doc.id));
    if (file && !filesOfRows.peek().has(doc)) await useRows(doc, file);
  }
  const missing = keys.filter((key) => !evaluations.peek().has(key));
  const all = loading.get(doc) ?? Promise.allSettled([...missing.map(load), loadRows()]);
  loading.set(doc, all);
  return all;
}

database.onOutsideChange((key) => {
  const keysOf = ({ id }: Doc) => [evaluationKey(id), earlierEvaluationKey(id)];
  if ([...loading.keys()].flatMap(keysOf).includes(key)) void load(key);
});

export function swapWithEarlier(): void {
  const { id } = current.value;
  if (!evaluation.value || !earlierEvaluation.value) return;
  const shown = evaluation.value;
  keep(evaluationKey(id), earlierEvaluation.value);
  keep(earlierEvaluationKey(id), shown);
}

/** The messages and settings of a draft that decide an evaluation's results. */
function fingerprintOf({ messages, options, sampling, workbench }: Draft): string {
  return JSON.stringify([startOf(messages).map(toMessage), options, sampling, workbench]);
}

export const madeWith = computed(() => fingerprintOf(draft.value));

/** What Python is to run for a document, and the fingerprint of that. */
async function planOf(doc: Doc, signal: AbortSignal) {
  await loadEvaluation(doc);
  const file = filesOfRows.value.get(doc)?.file;
  const sampling = await samplingOf(doc, signal);
  const checked = await checkedDraft(doc, signal);
  const { options, workbench } = checked;
  const messages = startOf(checked.messages).map(toMessage);
  if (!file && !messages.length) {
    throw new Error("There is nothing to run yet. Add a message first.");
  }
  const plan: EvaluationPlan = {
    messages,
    options,
    sampling,
    tools: toolsPlan(workbench),
    variants: variantsPlan(workbench),
    checks: workbench.checks,
    runs: numberIn(workbench, "runs"),
    max_steps: numberIn(workbench, "max_steps"),
  };
  const files = file && new Map([[file.name, file]]);
  return { plan, files, file: file?.name ?? null, made_with: fingerprintOf(checked) };
}

/** Saves the runs that have finished, as the page goes away. */
let saveNow: (() => void) | undefined;
database.onLeaving(() => saveNow?.());

/** One pass rate must not come from two things. Throws how `next` differs from `earlier`. */
function checkIsTheSame(earlier: Evaluation, next: Evaluation): void {
  const remedy = "Go back to that to go on, or start the runs anew.";
  if (earlier.file !== next.file) {
    const subject = earlier.file ? `the rows of ${earlier.file}` : "the conversation itself";
    throw new Error(`These runs were made on ${subject}. ${remedy}`);
  }
  const isElsewhere = earlier.source !== undefined && earlier.source !== next.source;
  if (isElsewhere || earlier.model !== next.model) {
    const where = earlier.source ? ` at ${earlier.source}` : "";
    throw new Error(`These runs were made by ${earlier.model}${where}. ${remedy}`);
  }
}

/** `resume` takes over each finished run whose row and variant are still the same. */
export const evaluate = (resume: boolean) =>
  exclusively(async (doc, signal) => {
    const { plan, files, file, made_with } = await planOf(doc, signal);
    const earlier = evaluations.value.get(evaluationKey(doc.id));
    const found = await findModel(signal);
    if (!found) return;
    const state: Evaluation = {
      version: 1,
      time: Date.now(),
      model: found.model,
      source: found.source,
      sampling: plan.sampling,
      file,
      made_with,
      total: 0,
      notes: [],
      results: [],
      totals: [],
    };
    if (resume && earlier) checkIsTheSame(earlier, state);
    const done = resume ? (earlier?.results ?? []) : [];
    // Runs of other settings are not taken over, so they are kept beside the new ones.
    const replaces = earlier && !(resume && earlier.made_with === made_with);

    let drawn = 0;
    let saved = 0;
    // The last evaluation stays until this one has got as far.
    function draw(mustSave = false): void {
      const count = state.results.length;
      if (!count || count < done.length || (count === drawn && !mustSave)) return;
      if (replaces && !drawn) keep(earlierEvaluationKey(doc.id), earlier);
      drawn = count;
      const now = { ...state, results: [...state.results] };
      const isDue = mustSave || Date.now() - saved > SAVE_MS;
      if (isDue) saved = Date.now();
      (isDue ? keep : show)(evaluationKey(doc.id), now);
    }
    saveNow = () => draw(true);
    const runJob = jobRunner(doc, signal);
    function onEvent(event: EventOf<"workbench.evaluate">): void {
      if ("ticket" in event) runJob(event);
      else if ("total" in event) Object.assign(state, event);
      else {
        state.results.push({ ...event.result });
        state.totals = event.totals;
      }
    }
    const timer = setInterval(draw, DRAW_MS);
    isEvaluating.value = true;
    doc.keep();
    try {
      const params = { plan, done, worker: found.server };
      const call = python.call("workbench.evaluate", params, { files, signal, onEvent });
      await unlessAborted(call, signal);
    } catch (error) {
      const kept = state.results.length ? " The runs so far are kept." : "";
      throw new Error(describe(error) + kept, { cause: error });
    } finally {
      clearInterval(timer);
      draw(true);
      saveNow = undefined;
      isEvaluating.value = false;
    }
  });

export async function exportSuite(): Promise<ExportedSuite> {
  const { plan, files } = await planOf(current.value, new AbortController().signal);
  const exported = await python.call("workbench.export", { plan }, { files });
  download(exported.text, "evaluation.json");
  return exported;
}

export const downloadResults = ({ results }: Evaluation) =>
  download(results.map((result) => `${JSON.stringify(result)}\n`).join(""), "results.jsonl");
