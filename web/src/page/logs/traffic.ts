// Follows the log of the worker that serves this page. Its secret stays in memory, like a key.

import { effect, signal } from "@preact/signals";
import { describe } from "../../runtime/protocol";
import { servedByWorker } from "../run/settings";
import { optionsToOpenWith } from "../state/files";
import { site, untilReady } from "../state/python";
import { Log, log, showLog } from "./log";

const FRAGMENT = "#traffic=";
const LINE_FEED = 10;

export type TrafficState =
  | { step: "closed" | "connecting" | "waiting" | "showing" }
  | { step: "locked"; wasRefused: boolean }
  | { step: "ended"; reason: string };

/** Whether the worker keeps a log. */
export const hasTraffic = signal(false);
export const traffic = signal<TrafficState>({ step: "closed" });

let secret = "";
let following: AbortController | undefined;

export function closeTraffic(): void {
  following?.abort();
  traffic.value = { step: "closed" };
  if (location.hash.startsWith(FRAGMENT)) history.replaceState(null, "", location.pathname);
}

/** `given` is the worker's API key, or the token of its link, or that whole link. */
export function openTraffic(given = secret): void {
  following?.abort();
  secret = given.trim().replace(/^.*#traffic=/, "");
  if (!secret) {
    traffic.value = { step: "locked", wasRefused: false };
    return;
  }
  const { signal } = (following = new AbortController());
  traffic.value = { step: "connecting" };
  follow(signal).catch((error: unknown) => {
    if (signal.aborted) return;
    const reason =
      error instanceof TypeError ? "The worker has stopped answering." : describe(error);
    traffic.value = { step: "ended", reason };
  });
}

async function follow(signal: AbortSignal): Promise<void> {
  const headers = { Authorization: `Bearer ${secret}` };
  const response = await fetch(new URL("v1/harmony/traffic", site), { headers, signal });
  if (response.status === 401) {
    secret = "";
    traffic.value = { step: "locked", wasRefused: true };
    return;
  }
  if (!response.ok || !response.body) {
    throw new Error(`The worker answered ${response.status}. Was it started with --log FILE?`);
  }

  let shown: Log | undefined;
  traffic.value = { step: "waiting" };
  await untilReady(signal);
  for await (const lines of wholeLines(response.body)) {
    if (shown) shown.append(lines);
    else shown = await show(lines, signal);
  }
  throw new Error("The worker has stopped.");
}

/** The lines that have come, without the empty ones that only keep the connection alive. */
async function* wholeLines(body: ReadableStream<Uint8Array<ArrayBuffer>>): AsyncGenerator<Blob> {
  const reader = body.getReader();
  let unfinished: BlobPart[] = [];
  for (let read; !(read = await reader.read()).done;) {
    const start = unfinished.length ? 0 : read.value.findIndex((byte) => byte !== LINE_FEED);
    if (start < 0) continue;
    const piece = read.value.subarray(start);
    const end = piece.lastIndexOf(LINE_FEED) + 1;
    if (end) {
      yield new Blob([...unfinished, piece.subarray(0, end)]);
      unfinished = [];
    }
    if (end < piece.length) unfinished.push(piece.subarray(end));
  }
}

/** Undefined if the lines are only what a crash has left of one. */
async function show(lines: Blob, signal: AbortSignal): Promise<Log | undefined> {
  const live = new Log(new File([lines], "Traffic"), optionsToOpenWith());
  live.isLive = true;
  const isLog = await live.open();
  if (!isLog || signal.aborted) {
    live.stop();
    return undefined;
  }
  showLog(live);
  traffic.value = { step: "showing" };
  const stopWatching = effect(() => {
    if (log.value !== live) closeTraffic();
  });
  signal.addEventListener("abort", stopWatching);
  return live;
}

function followLink(): void {
  if (location.hash.startsWith(FRAGMENT)) openTraffic(location.hash);
}

/** The link's token stays in the address for as long as the view is open, so a reload keeps it. */
export function startTraffic(): void {
  if (!servedByWorker) return;
  followLink();
  addEventListener("hashchange", followLink);
  fetch(new URL("health", site))
    .then((response) => response.json() as Promise<{ traffic?: boolean }>)
    .then((health) => (hasTraffic.value = health.traffic === true))
    .catch(() => undefined);
}
