// Opening files and pasted text, and stepping through a dataset. Each opens a document of its own.

import { computed, signal, type Signal } from "@preact/signals";
import { importAll, isBackup } from "./backup";
import { Doc } from "./documents";
import { newDraft, type Draft, type Message, type Options } from "./draft";
import { python, toFailure, unlessAborted } from "./python";
import { anyDocument } from "./start";
import { announce, current, draft, edit, open, options, origin } from "./store";
import { dialog, showPane, showsConversation, toast, type Toast } from "./view";

/** A conversation as Python read it. See harmony/browser/page/files.py. */
export type Read = Partial<
  Pick<Draft, "options" | "notes" | "sampling" | "model" | "strict" | "theirs">
> & {
  messages: Message[];
};
type Row = { line: number } & ({ draft: Read; read_as: string } | { failure: string });
type Opened = { output: string } | ({ rows: number } & Row);

interface Dataset {
  file: File;
  /** Names the file to Python, which reads it only once. */
  key: number;
  rows: number;
  /** The rows that cannot be read, among the first `checked`. */
  survey: Signal<{ checked: number; bad: number[] }>;
  /** The rows that have been shown. One that was edited then comes back with its edits. */
  shown: Map<number, Doc>;
}

export interface Place {
  dataset: Dataset;
  row: number;
  line: number;
  readAs?: string;
  failure?: string;
}

const SLOW_MS = 500;
const PASTED = "the pasted text";

const places = new WeakMap<Doc, Place>();
const closed = signal<Dataset | null>(null);

/** Where in a dataset the document on show came from. */
export const place = computed(() => {
  const found = places.get(current.value);
  return found?.dataset === closed.value ? undefined : found;
});

let lastKey = 0;
let reading: AbortController | undefined;

export const draftOfRead = ({ messages, ...rest }: Read) => newDraft(messages, rest);

const ask = <T>(method: string, { file, key }: Pick<Dataset, "file" | "key">, params: object) =>
  python.call<T>(method, { key, ...params }, { files: new Map([[file.name, file]]) });

/** Null if it was cancelled, or if something else was opened meanwhile. */
async function read(source: Pick<Dataset, "file" | "key">, row: number, switches: Options) {
  reading?.abort();
  const request = (reading = new AbortController());
  const cancel = { label: "Cancel", run: () => request.abort() };
  const notice: Toast = { text: `Opening ${source.file.name}…`, lasting: true, action: cancel };
  const timer = setTimeout(() => (toast.value = notice), SLOW_MS);
  try {
    const call = ask<Opened>("files.open", source, { row, options: switches });
    return await unlessAborted(call, request.signal);
  } catch (error) {
    if (request.signal.aborted) return null;
    throw error;
  } finally {
    clearTimeout(timer);
    if (toast.peek() === notice) toast.value = null;
  }
}

/** Throws what is wrong with the file. */
export async function openFile(file: File): Promise<void> {
  if (await isBackup(file)) {
    await importAll(file);
    dialog.value = "conversations";
    return;
  }
  const source = { file, key: ++lastKey };
  const opened = await read(source, 0, options.value);
  if (!opened) return;
  dialog.value = null;
  const name = file.name === PASTED ? "" : file.name;
  if ("output" in opened) {
    openOutput(opened.output, file.name, name);
    return;
  }
  showsConversation.value = true;
  if (opened.rows > 1) {
    const survey = signal({ checked: 0, bad: [] });
    const dataset: Dataset = { ...source, rows: opened.rows, survey, shown: new Map() };
    open(docOfRow(dataset, 0, opened));
    void check(dataset);
  } else if ("draft" in opened) {
    open(new Doc(draftOfRead(opened.draft), name).keep());
  }
  announce(`Opened ${file.name}.${"read_as" in opened ? ` Read as ${opened.read_as}.` : ""}`);
}

export const openText = (text: string) => openFile(new File([text], PASTED));

/** Output is read against the conversation's tools, so it goes beside that conversation. */
function openOutput(output: string, source: string, name: string): void {
  const { messages, options } = draft.value;
  if (draft.value.output.trim())
    open(new Doc(newDraft(messages, { options, output }), name).keep());
  else edit({ output, output_as_pasted: false });
  showPane("parse");
  announce(`Opened ${source} as model output.`);
}

function docOfRow(dataset: Dataset, row: number, opened: Row): Doc {
  const read = "draft" in opened ? opened.draft : { messages: [], options: options.value };
  const doc = new Doc(draftOfRead(read), `${dataset.file.name}, row ${row + 1}`);
  const how = "failure" in opened ? { failure: opened.failure } : { readAs: opened.read_as };
  places.set(doc, { dataset, row, line: opened.line, ...how });
  for (const [at, other] of dataset.shown) if (!other.isKept.peek()) dataset.shown.delete(at);
  dataset.shown.set(row, doc);
  return doc;
}

/** The row that was asked for last, so that quick steps add up. */
let heading: number | undefined;

export const stepRow = (by: number) => showRow((heading ?? place.value?.row ?? 0) + by);

export async function showRow(row: number): Promise<void> {
  const { dataset } = place.value ?? {};
  if (!dataset || row < 0 || row >= dataset.rows) return;
  heading = row;
  let doc = dataset.shown.get(row);
  if (doc?.isKept.value) {
    reading?.abort();
  } else {
    const opened = await read(dataset, row, options.value).catch((error: unknown) => ({
      line: 0,
      failure: toFailure(error).message,
    }));
    doc = opened && !("output" in opened) ? docOfRow(dataset, row, opened) : undefined;
  }
  if (heading === row) heading = undefined;
  if (doc && place.value?.dataset === dataset) open(doc, origin.value);
}

/** Looks for bad rows, a slice at a time so that typing goes on. */
async function check(dataset: Dataset): Promise<void> {
  const { survey, rows } = dataset;
  while (survey.value.checked < rows && dataset.key === lastKey && closed.value !== dataset) {
    const params = { start: survey.value.checked };
    const found = await ask<typeof survey.value>("files.check", dataset, params).catch(() => null);
    if (!found) return;
    survey.value = { checked: found.checked, bad: [...survey.value.bad, ...found.bad] };
  }
}

export function closeDataset(): void {
  closed.value = place.value?.dataset ?? null;
  if (!current.value.isKept.value) current.value = origin.value ?? anyDocument();
}
