// Records in IndexedDB, saved shortly after each change and never lost on the way there.
//
// A write may not finish while its tab closes, so the tab first puts what is unsaved in a journal
// in localStorage, which is written at once. The next visit saves what it finds there.

import { signal } from "@preact/signals";
import { createStore, promisifyRequest } from "idb-keyval";
import { readStored, removeStored, storedKeys, writeStored } from "./preferences";

const JOURNAL = "harmony.unsaved ";
const SAVE_DELAY_MS = 250;
const RETRY_MS = 5000;
const OPEN_LIMIT_MS = 5000;

const database = createStore("harmony", "playground");
const otherTabs = new BroadcastChannel("harmony.saved");

/** Given what is stored under a key and its new record, says what to write, by key. */
export type Merge = (key: string, stored: unknown, record: unknown) => [string, unknown][];

/** Records that have changed, as functions, so that each is made only when it is written. */
const due = new Map<string, () => unknown>();
/** Records that are being written, or could not be. */
const unsaved = new Map<string, unknown>();
const merges = new Map<string, Merge>();
const listeners: ((key: string) => void)[] = [];
const leaving: (() => void)[] = [];
let timer: ReturnType<typeof setTimeout> | undefined;

export const saveState = signal<"saved" | "saving" | "failed">("saved");

export const mergeWith = (prefix: string, merge: Merge) => merges.set(prefix, merge);
export const isUnsaved = (key: string) => due.has(key) || unsaved.has(key);

/** `listen` hears of each key whose record is not as this tab last saw it. */
export const onOutsideChange = (listen: (key: string) => void) => listeners.push(listen);

/** `finish` gets a last chance to `save`, as the page goes away. */
export const onLeaving = (finish: () => void) => leaving.push(finish);

export function save(key: string, make: () => unknown): void {
  due.set(key, make);
  if (saveState.peek() === "saved") saveState.value = "saving";
  timer ??= setTimeout(() => void flush(), SAVE_DELAY_MS);
}

export async function flush(): Promise<void> {
  clearTimeout(timer);
  timer = undefined;
  for (const [key, make] of due) unsaved.set(key, make());
  due.clear();
  const writes = await Promise.allSettled([...unsaved].map((entry) => write(...entry)));
  if (writes.some(({ status }) => status === "rejected")) {
    saveState.value = "failed";
    timer ??= setTimeout(() => void flush(), RETRY_MS);
  } else {
    saveState.value = due.size || unsaved.size ? "saving" : "saved";
  }
}

async function write(key: string, record: unknown): Promise<void> {
  const merge = [...merges].find(([prefix]) => key.startsWith(prefix))?.[1];
  let written: [string, unknown][] = [[key, record]];
  await database("readwrite", (store) => {
    const put = () => written.forEach(([name, value]) => store.put(value, name));
    if (merge) {
      const reading = store.get(key);
      reading.onsuccess = () => {
        written = merge(key, reading.result, record);
        put();
      };
    } else put();
    return promisifyRequest(store.transaction);
  });
  if (unsaved.get(key) === record) {
    unsaved.delete(key);
    removeStored("localStorage", JOURNAL + key);
  }
  for (const [name] of written) otherTabs.postMessage(name);
  if (written.length === 1) return;
  for (const name of new Set([key, ...written.map(([name]) => name)])) tell(name);
}

const tell = (key: string) => listeners.forEach((listen) => listen(key));

export async function remove(keys: string[]): Promise<void> {
  for (const key of keys) {
    due.delete(key);
    unsaved.delete(key);
    removeStored("localStorage", JOURNAL + key);
  }
  await database("readwrite", (store) => {
    keys.forEach((key) => store.delete(key));
    return promisifyRequest(store.transaction);
  });
  keys.forEach((key) => otherTabs.postMessage(key));
}

/** Storage that is blocked, or does not open, reads as empty. The banner then says so. */
async function orElse<T>(read: () => Promise<T>, fallback: T): Promise<T> {
  try {
    await Promise.race([
      database("readonly", () => undefined),
      new Promise((_, reject) => setTimeout(reject, OPEN_LIMIT_MS)),
    ]);
    return await read();
  } catch {
    saveState.value = "failed";
    return fallback;
  }
}

export async function load(key: string): Promise<unknown> {
  const read = () => database("readonly", (store) => promisifyRequest<unknown>(store.get(key)));
  return unsaved.get(key) ?? (await orElse(read, undefined));
}

export async function loadAll(prefix: string): Promise<unknown[]> {
  const range = () => IDBKeyRange.bound(prefix, `${prefix}\uffff`);
  const read = () =>
    database("readonly", (store) => promisifyRequest<unknown[]>(store.getAll(range())));
  const waiting = [...unsaved].filter(([key]) => key.startsWith(prefix));
  return [...waiting.map(([, record]) => record), ...(await orElse(read, []))];
}

/** Returns whether all that is unsaved would outlast the tab. */
function writeJournal(): boolean {
  void flush();
  const texts = [...unsaved].map(([key, record]) => [key, JSON.stringify(record)] as const);
  texts.sort(([, a], [, b]) => a.length - b.length);
  return texts
    .map(([key, text]) => writeStored("localStorage", JOURNAL + key, text))
    .every(Boolean);
}

export async function startSaving(): Promise<void> {
  otherTabs.onmessage = ({ data }: MessageEvent<string>) => tell(data);
  addEventListener("beforeunload", (event) => writeJournal() || event.preventDefault());
  document.addEventListener("visibilitychange", () => document.hidden && writeJournal());
  addEventListener("pagehide", () => {
    leaving.forEach((finish) => finish());
    writeJournal();
  });
  for (const name of storedKeys("localStorage").filter((key) => key.startsWith(JOURNAL))) {
    try {
      unsaved.set(name.slice(JOURNAL.length), JSON.parse(readStored("localStorage", name) ?? ""));
    } catch {
      // Another tab has just saved it.
    }
  }
  if (unsaved.size) await orElse(flush, undefined);
}
