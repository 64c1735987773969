// The log that this tab had open before a reload, and the place in it.

import { effect, signal } from "@preact/signals";
import * as v from "valibot";
import { newId } from "../state/documents";
import { forgetFile, forgetFilesBefore, keepFile, loadFile } from "../state/kept-files";
import { preference } from "../state/preferences";
import { log, SORTS } from "./log";

const PREFIX = "harmony.log.";
/** A tab that is closed cannot remove its own. */
const DAYS_KEPT = 7;

const Bookmark = v.object({
  key: v.string(),
  name: v.string(),
  size: v.number(),
  url: v.optional(v.string()),
  row: v.number(),
  query: v.object({
    search: v.string(),
    where: v.string(),
    sort: v.picklist(SORTS),
    descending: v.boolean(),
  }),
  ticked: v.array(v.number()),
});
export type Bookmark = v.InferOutput<typeof Bookmark>;

const bookmark = preference("log", v.nullable(Bookmark), null, "sessionStorage");

/** A log that has to be chosen again, since no copy of it was kept. */
export const awaitedLog = signal<Bookmark | null>(null);

export function forgetLog(): void {
  const key = bookmark.peek()?.key;
  if (key) void forgetFile(key);
  bookmark.value = awaitedLog.value = null;
}

/** Where to go in a file, if it is the one that is awaited. */
export function bookmarkIn(file: File): Bookmark | undefined {
  const awaited = awaitedLog.value;
  return awaited?.name === file.name && awaited.size === file.size ? awaited : undefined;
}

/** Keeps each log that is opened from now on. `reopen` gets the one from before the reload. */
export async function startReturning(reopen: (file: File, at: Bookmark) => Promise<void>) {
  let kept: File | undefined;
  effect(() => {
    const open = log.value;
    // Traffic has every client's text, and is never stored.
    if (open?.isLive) forgetLog();
    if (!open || open.isLive) return;
    const { file, url, row, query, ticked } = open;
    const key = bookmark.peek()?.key ?? PREFIX + newId();
    const place = { row: row.value, query: query.value, ticked: [...ticked.value] };
    bookmark.value = { key, name: file.name, size: file.size, url, ...place };
    awaitedLog.value = null;
    if (file === kept) return;
    kept = file;
    void keepFile(key, file);
    void forgetFilesBefore(PREFIX, Date.now() - DAYS_KEPT * 86_400_000);
  });

  const last = bookmark.peek();
  if (!last) return;
  const file = await loadFile(last.key);
  if (file?.name === last.name && file.size === last.size) {
    kept = file;
    await reopen(file, last).catch(() => undefined);
  }
  if (!log.value && bookmark.peek() === last) awaitedLog.value = last;
}
