// Runs a conversation, or a file's rows, several times and in variants, and keeps the results.

import { computed, signal } from "@preact/signals";
import * as v from "valibot";
import type { EventOf } from "../../runtime/client";
import type { CodeInFile, EvaluationPlan, ExportedSuite } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import { exclusively, findModel } from "../run/runner";
import { samplingOf } from "../run/settings";
import * as database from "../state/database";
import { evaluationKey, type Doc } from "../state/documents";
import { toMessage, type Draft } from "../state/draft";
import { checkedDraft } from "../state/prompt";
import { python, unlessAborted } from "../state/python";
import { current, draft } from "../state/store";
import { toast } from "../state/view";
import { download } from "../ui/transfer";
import { numberIn, startOf, toolsPlan, variantsPlan } from "./plan";
import { jobRunner } from "./sandbox";

const DRAW_MS = 200;
const SAVE_MS = 5000;

const Rate = v.object({
  passed: v.number(),
  runs: v.number(),
  rate: v.number(),
  interval: v.tuple([v.number(), v.number()]),
});
const Totals = v.object({
  ...Rate.entries,
  against_first: v.nullable(v.picklist(["better", "worse", "unclear"])),
  checks: v.record(v.string(), Rate),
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
  /** The file whose rows were run, if any. */
  file: v.nullable(v.string()),
  /** The messages and settings that it was made with, to tell when they have changed. */
  made_with: v.string(),
  total: v.number(),
  notes: v.array(v.string()),
  results: v.array(Result),
  totals: v.array(v.tuple([v.string(), Totals])),
});
export type Rate = v.InferOutput<typeof Rate>;
export type Result = v.InferOutput<typeof Result>;
export type Evaluation = v.InferOutput<typeof Evaluation>;

/** The last evaluation of each document that has been on show. */
const evaluations = signal(new Map<string, Evaluation>());
export const evaluation = computed(() => evaluations.value.get(current.value.id));
export const isEvaluating = signal(false);

interface FileOfRows {
  file: File;
  /** All the Python that running its rows would execute. The form shows it. */
  code: CodeInFile[];
}

/** With a file, its rows are run in the place of the conversation for which it was chosen. */
const filesOfRows = signal(new Map<Doc, FileOfRows>());
export const chosenFile = computed(() => filesOfRows.value.get(current.value));

export async function chooseFile(rows: File | Promise<File>): Promise<void> {
  const doc = current.value;
  const file = await rows;
  const files = new Map([[file.name, file]]);
  const code = await python.call("workbench.code_in_file", {}, { files });
  filesOfRows.value = new Map(filesOfRows.value).set(doc, { file, code });
}

export function forgetFile(): void {
  const others = new Map(filesOfRows.value);
  others.delete(current.value);
  filesOfRows.value = others;
}

const show = (id: string, shown: Evaluation) =>
  (evaluations.value = new Map(evaluations.peek()).set(id, shown));

export async function loadEvaluation(id: string): Promise<void> {
  const stored = await database.load(evaluationKey(id));
  if (v.is(Evaluation, stored) && !evaluations.peek().has(id)) show(id, stored);
}

/** The messages and settings of a draft that decide an evaluation's results. */
function fingerprintOf({ messages, options, sampling, workbench }: Draft): string {
  return JSON.stringify([startOf(messages).map(toMessage), options, sampling, workbench]);
}

export const madeWith = computed(() => fingerprintOf(draft.value));

/** What Python is to run for a document, and the fingerprint of that. */
async function planOf(doc: Doc, signal: AbortSignal) {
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

/** `resume` takes over each finished run whose row, variant and model are still the same. */
export const evaluate = (resume: boolean) =>
  exclusively(async (doc, signal) => {
    const earlier = evaluations.value.get(doc.id);
    const { plan, files, file, made_with } = await planOf(doc, signal);
    if (resume && earlier && earlier.file !== file) {
      const subject = earlier.file ? `the rows of ${earlier.file}` : "the conversation itself";
      throw new Error(`These runs were made on ${subject}. Choose that again to go on.`);
    }
    const done = resume ? (earlier?.results ?? []) : [];
    const found = await findModel(signal);
    if (!found) return;
    const empty = { total: 0, notes: [], results: [], totals: [] };
    const time = Date.now();
    const state: Evaluation = { version: 1, time, model: found.model, file, made_with, ...empty };
    let [drawn, saved] = [0, time];
    // The last evaluation stays until this one has got as far.
    function draw(isLast = false): void {
      if (state.results.length <= drawn || state.results.length < done.length) return;
      drawn = state.results.length;
      const now = { ...state, results: [...state.results] };
      show(doc.id, now);
      if (!isLast && Date.now() - saved < SAVE_MS) return;
      saved = Date.now();
      database.save(evaluationKey(doc.id), () => now);
    }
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
      drawn = 0;
      draw(true);
      isEvaluating.value = false;
      if (earlier && !resume && drawn) offerBack(doc.id, earlier);
    }
  });

function offerBack(id: string, earlier: Evaluation): void {
  function run(): void {
    show(id, earlier);
    database.save(evaluationKey(id), () => earlier);
  }
  toast.value = { text: "These results replace the last ones.", action: { label: "Undo", run } };
}

export async function exportSuite(): Promise<ExportedSuite> {
  const { plan, files } = await planOf(current.value, new AbortController().signal);
  const exported = await python.call("workbench.export", { plan }, { files });
  download(exported.text, "evaluation.json");
  return exported;
}

export const downloadResults = ({ results }: Evaluation) =>
  download(results.map((result) => `${JSON.stringify(result)}\n`).join(""), "results.jsonl");
