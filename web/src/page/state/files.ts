// Opening files, addresses and pasted text, and the rows of a log. Each opens a document of its own.

import { batch, computed } from "@preact/signals";
import { count, formatBytes } from "../../format";
import type {
  OpenedConversation,
  OpenedDraft,
  OpenedRow,
  UnreadableRow,
} from "../../runtime/messages";
import { digestOfCards, type KnownRow } from "../logs/copies";
import { closeLog, Log, log, showLog } from "../logs/log";
import { bookmarkIn, forgetLog, type Bookmark } from "../logs/return";
import { receive } from "../logs/transfer";
import { openEvaluation } from "../workbench/opening";
import { importAll, isBackup } from "./backup";
import { Doc } from "./documents";
import { DEFAULT_OPTIONS, newDraft } from "./draft";
import { python, unlessAborted, until } from "./python";
import { anyDocument } from "./start";
import { announce, current, draft, edit, open, options, origin, undo } from "./store";
import {
  complain,
  dialog,
  inspectedRow,
  showPane,
  showPanes,
  showsConversation,
  toast,
  type Toast,
} from "./view";

export type Metadata = OpenedConversation["metadata"];
type Row = OpenedRow | UnreadableRow;

export interface Place extends KnownRow {
  log: Log;
  row: number;
}

const SLOW_MS = 500;
const PASTED = "the pasted text";

/** What a document's file held beside the conversation. */
export const metadata = new WeakMap<Doc, Metadata>();

/** Where in the open log the document on show came from. */
export const place = computed((): Place | undefined => {
  const from = log.value;
  const row = from?.copies.rowOf(current.value);
  if (!from || row === undefined) return undefined;
  const known = from.copies.known.value.get(row);
  return known && { ...known, log: from, row };
});

let reading: AbortController | undefined;

export const draftOfRead = ({ messages, ...rest }: OpenedDraft) => newDraft(messages, rest);

/** Undefined if it was cancelled, or if something else was opened meanwhile. */
async function opening<T>(
  name: string,
  work: (signal: AbortSignal, say: (progress: string) => void) => Promise<T>,
): Promise<T | undefined> {
  reading?.abort();
  const request = (reading = new AbortController());
  const action = { label: "Cancel", run: () => request.abort() };
  let notice: Toast | undefined;
  const say = (progress = "") =>
    (toast.value = notice = { text: `Opening ${name}… ${progress}`, lasting: true, action });
  const timer = setTimeout(say, SLOW_MS);
  try {
    return await unlessAborted(work(request.signal, say), request.signal);
  } catch (error) {
    if (request.signal.aborted) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
    if (toast.peek() === notice) toast.value = null;
  }
}

/** A file gives the prompt of a fresh page, whatever the conversation on show has chosen. */
export const optionsToOpenWith = () => ({
  ...DEFAULT_OPTIONS,
  context_length: options.value.context_length,
});

export const prepareToOpen = () => void python.call("logs.prepare", {}).catch(() => undefined);

/** Throws what is wrong with the file. `row` is the one to show, if it has many. */
export async function openFile(file: File, url?: string, row = 0): Promise<void> {
  if (await isBackup(file)) {
    await importAll(file);
    dialog.value = "conversations";
    return;
  }
  const bookmark = bookmarkIn(file);
  if (bookmark) {
    await reopenLog(file, bookmark);
    dialog.value = null;
    return;
  }
  const params = { options: optionsToOpenWith() };
  const files = new Map([[file.name, file]]);
  const many = new Log(file, params.options, url);
  const opened = await opening(file.name, async () => {
    const exported = await python.call("own_exports.open", params, { files });
    if (exported) return exported;
    if (!(await many.open())) return python.call("files.open", params, { files });
    await many.findCopies(current.value);
    const first = await readRow(many, row);
    if (!first) throw new Error(`${file.name} has no row ${row + 1}.`);
    return first;
  }).catch((error: unknown) => {
    many.stop();
    throw error;
  });
  if (!opened) {
    many.stop();
    return;
  }
  dialog.value = null;
  const name = file.name === PASTED ? "" : file.name;
  if ("output" in opened) {
    openOutput(opened.output, file.name, name);
    return;
  }
  if ("results" in opened || "workbench" in opened) {
    await openEvaluation(opened, name);
    return;
  }
  showsConversation.value = true;
  let text = `Opened ${file.name}.${"read_as" in opened ? ` Read as ${opened.read_as}.` : ""}`;
  if ("line" in opened && many.hasRequests) {
    showLog(many);
    await showRow(row);
    toast.value = { text: `Opened ${file.name}. Read as the worker's log.` };
  } else if ("line" in opened) {
    batch(() => {
      many.position.value = many.row.value = row;
      showLog(many);
      open(many.copyOf(row) ?? docOfRow(many, row, opened));
    });
    const copies = many.copies.all.value.size;
    if (copies) text += ` It shows your saved copy of ${count(copies, "row")}.`;
    announce(text, () => {
      undo();
      closeLog();
      forgetLog();
    });
  } else {
    const doc = new Doc(draftOfRead(opened.draft), name).keep();
    metadata.set(doc, opened.metadata);
    showPanes();
    open(doc);
    announce(text);
  }
}

/** Brings back a log's table. The conversation on show stays, and may be one of its rows. */
export async function reopenLog(file: File, { url, row, query, ticked }: Bookmark): Promise<void> {
  const many = new Log(file, optionsToOpenWith(), url);
  const isOpen = await opening(file.name, async () => {
    if (!(await many.open())) throw new Error(`${file.name} is no longer a file of many rows.`);
    await many.findCopies(current.value);
    return true;
  });
  if (!isOpen) {
    many.stop();
    return;
  }
  batch(() => {
    many.query.value = query;
    many.row.value = row;
    many.ticked.value = new Set(ticked);
    showLog(many);
    if (many.hasRequests) inspectedRow.value = row;
  });
  const isListed = () => (many.progress.value?.is_listed ?? false) || log.value !== many;
  await many.reveal(row);
  await until(isListed);
  if (log.value === many && many.row.value === row) await many.reveal(row);
}

export const openText = (text: string) => openFile(new File([text], PASTED));

export async function openAddress(address: string, row = 0): Promise<void> {
  if (!URL.canParse(address)) throw new Error("The address must start with https:// or http://.");
  const { href, pathname, host } = new URL(address);
  const name = pathname.split("/").at(-1) || host;
  const parts = await opening(name, async (signal, say) => {
    const { parts, onEvent } = receive((size) => signal.aborted || say(formatBytes(size)));
    await python.call("blobs.fetch", { url: href }, { signal, onEvent });
    return parts;
  });
  if (parts) await openFile(new File(parts, name), href, row);
}

/** Output is read against the conversation's tools, so it goes beside that conversation. */
function openOutput(output: string, source: string, name: string): void {
  const { messages, options } = draft.value;
  if (draft.value.output.trim())
    open(new Doc(newDraft(messages, { options, output }), name).keep());
  else edit({ output, output_as_pasted: false });
  showPane("parse");
  announce(`Opened ${source} as model output.`);
}

function readRow(from: Log, row: number) {
  // From one row of a log to the next, all the switches stay.
  const isStepping = place.value?.log === from;
  return from.ask("row", {
    row,
    options: isStepping ? options.value : optionsToOpenWith(),
  });
}

function docOfRow(from: Log, row: number, opened: Row): Doc {
  const read =
    "draft" in opened
      ? draftOfRead(opened.draft)
      : newDraft([], { options: optionsToOpenWith(), json: opened.source, json_is_source: true });
  const { name } = from.file;
  const { line, digest } = opened;
  const claim = { file: name, number: row, text: digest, messages: digestOfCards(read.messages) };
  const doc = new Doc({ ...read, row: claim }, `${name}, row ${row + 1}`);
  const how = "failure" in opened ? { failure: opened.failure } : { read_as: opened.read_as };
  from.copies.note([[row, { line, digest, ...how }]]);
  if ("metadata" in opened) metadata.set(doc, opened.metadata);
  return doc;
}

export async function showRow(row: number): Promise<void> {
  const from = log.value;
  if (!from) return;
  if (from.hasRequests) {
    from.row.value = inspectedRow.value = row;
    return;
  }
  let doc = from.copyOf(row);
  if (doc) {
    reading?.abort();
  } else {
    const opened = await opening(from.file.name, () => readRow(from, row)).catch(complain);
    if (!opened) return;
    doc = docOfRow(from, row, opened);
  }
  if (log.value !== from) return;
  from.row.value = row;
  // Undo leads back to before the log, and not through each of its rows.
  open(doc, (place.value && origin.value) ?? current.value);
}

/** Steps that were asked for while a row was opening, so that quick ones add up. */
let steps: number | undefined;

/** Goes up or down the table, as it is filtered and sorted. */
export async function stepRow(by: number): Promise<void> {
  const isStepping = steps !== undefined;
  steps = (steps ?? 0) + by;
  if (isStepping) return;
  try {
    for (let from; steps && (from = log.value);) {
      const params = {
        query: from.query.value,
        row: place.value?.row ?? from.row.value,
        by: steps,
      };
      steps = 0;
      const next = await from.ask("step", params);
      if (!next) return;
      from.position.value = next.position;
      await showRow(next.row);
    }
  } finally {
    steps = undefined;
  }
}

export function closeDataset(): void {
  const isPreview = place.value && !current.value.isKept.value;
  closeLog();
  forgetLog();
  if (isPreview) current.value = origin.value ?? anyDocument();
}

/**
 * The ticked rows of the open log, or else all that match its search and filter, as JSON Lines
 * with the user's edits. Null if no log is open. `log.value.chosen` counts them.
 */
export const chosenRows = (signal?: AbortSignal): Promise<File> | null =>
  log.value?.export("chosen", signal).then(({ file }) => file) ?? null;
