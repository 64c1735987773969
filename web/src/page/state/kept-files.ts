// Copies of files that were opened, so that a reload need not ask for them again.

import { createStore, del, entries, get, set } from "idb-keyval";
import * as v from "valibot";

/** A larger file is not worth a second copy on the disk. */
export const MAX_KEPT_BYTES = 64_000_000;

const store = createStore("harmony-files", "files");

/** Bytes, since a `File` may only point at the disk, where it can change. */
const KeptFile = v.object({
  version: v.literal(1),
  time: v.number(),
  name: v.string(),
  bytes: v.instance(ArrayBuffer),
});

// Where storage is blocked or full, the page asks for the file again instead.
const ignore = () => undefined;

/** Writes and removals happen in the order that they were asked for. */
let queue: Promise<unknown> = Promise.resolve();
const inTurn = (work: () => Promise<unknown>) => (queue = queue.then(work).catch(ignore));

export const keepFile = (key: string, file: File) =>
  inTurn(async () => {
    await del(key, store);
    if (file.size > MAX_KEPT_BYTES) return;
    const bytes = await file.arrayBuffer();
    await set(key, { version: 1, time: Date.now(), name: file.name, bytes }, store);
  });

export const forgetFile = (key: string) => inTurn(() => del(key, store));

export async function loadFile(key: string): Promise<File | undefined> {
  await queue;
  const kept = await get<unknown>(key, store).catch(ignore);
  return v.is(KeptFile, kept) ? new File([kept.bytes], kept.name) : undefined;
}

export const forgetFilesBefore = (prefix: string, time: number) =>
  inTurn(async () => {
    for (const [key, kept] of await entries<string, unknown>(store)) {
      if (key.startsWith(prefix) && v.is(KeptFile, kept) && kept.time < time) await del(key, store);
    }
  });
