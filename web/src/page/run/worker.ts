// The model's server: its address, what it serves, and whether it answers right now.

import { computed, effect, signal } from "@preact/signals";
import * as v from "valibot";
import { describe } from "../../runtime/protocol";
import { preference } from "../state/preferences";
import { callWithin } from "../state/python";
import { servedByWorker, serverModel, workerKey, workerUrl } from "./settings";

export const DEFAULT_WORKER_URL = "http://127.0.0.1:8000";
export const PATIENCE_SECONDS = 10;
/** A server may first have to load its model. */
export const LOADING_SECONDS = 600;
const CHECK_NEARBY_MS = 2000;
/** A provider's list of models is long, and it counts requests. */
const CHECK_FAR_AWAY_MS = 30_000;

interface Served {
  id: string;
  /** These are told only by our worker. `command` is what started it. */
  engine?: string;
  voices?: string[];
  command?: string;
}

/** See harmony/browser/page/worker.py. */
export interface Listing {
  /** The address in its plain form, which holds no key. */
  url: string;
  language: Served[];
  suggested: string | null;
  speech: Served | null;
  is_ours: boolean;
  /** The server lists no models, so this one is as the user named it. */
  is_unlisted?: boolean;
}

export type Connection =
  | { state: "none" | "connecting" }
  | { state: "connected"; listing: Listing; time: number }
  /** `lost` if it had answered before. */
  | { state: "failed"; reason: string; lost: boolean };

export const address = computed(() => ({
  url: workerUrl.value.trim() || DEFAULT_WORKER_URL,
  key: workerKey.value,
}));

export const connection = signal<Connection>({ state: "none" });
let attempt: AbortController | undefined;

export const listing = computed(() =>
  connection.value.state === "connected" ? connection.value.listing : undefined,
);

/** The model that Run uses: the one that was picked, if the server has it, or else the likeliest. */
export const languageModel = computed(() => {
  const named = (name?: string | null) => listing.value?.language.find(({ id }) => id === name);
  return named(serverModel.value.trim()) ?? named(listing.value?.suggested);
});

const modelId = computed(() => languageModel.value?.id);
export const target = computed(() => ({ ...address.value, model: modelId.value ?? null }));

/** How the server that answered last was started. Null for one that is not ours. */
const lastStart = preference(
  "worker-command",
  v.nullable(v.object({ url: v.string(), command: v.nullable(v.string()) })),
  null,
);

export const allowingThisPage = servedByWorker ? "" : ` --allow-origin ${location.origin}`;

/** The command that starts the worker at this address again, if one of ours was there. */
export const restartCommand = computed(() =>
  lastStart.value?.url === address.value.url ? lastStart.value.command : null,
);

function commandOf({ is_ours, language, speech, url }: Listing, key: string): string | null {
  const { id, command } = language[0] ?? speech ?? {};
  if (!is_ours) return null;
  // A worker of release 0.1 does not say. None tells its key, but without one it would be open.
  const guess = `harmony serve --model ${id} --port ${new URL(url).port}${allowingThisPage}`;
  return (command ?? guess) + (key ? " --api-key KEY" : "");
}

export function cancelConnecting(): void {
  attempt?.abort();
  attempt = undefined;
  connection.value = { state: "none" };
}

/** Asks the server what it serves. Asked `quietly`, the page shows no change until it knows. */
export async function connect({ quietly = false } = {}): Promise<void> {
  attempt?.abort();
  const { signal } = (attempt = new AbortController());
  const before = connection.peek();
  const worker = { ...address.peek(), model: serverModel.peek().trim() || null };
  if (!quietly) connection.value = { state: "connecting" };
  try {
    const patience = { seconds: PATIENCE_SECONDS, subject: worker.url, signal };
    const listing = await callWithin<Listing>("worker.models", { worker }, patience);
    connection.value = { state: "connected", listing, time: Date.now() };
    const start = { url: worker.url, command: commandOf(listing, worker.key) };
    if (JSON.stringify(start) !== JSON.stringify(lastStart.peek())) lastStart.value = start;
  } catch (error) {
    if (signal.aborted) return;
    const lost = before.state === "connected" || (before.state === "failed" && before.lost);
    connection.value = { state: "failed", reason: describe(error), lost };
  } finally {
    if (!signal.aborted) attempt = undefined;
  }
}

/** Goes to another server. A key that was typed for the last one is not sent to it. */
export function switchTo(url: string): Promise<void> {
  if (url !== (listing.value?.url ?? address.value.url)) workerKey.value = "";
  workerUrl.value = url;
  return connect();
}

/** Keeps the state true for as long as it is on show. Returns the function that ends that. */
export function watchConnection(): () => void {
  let checked = 0;
  function check(): void {
    const now = connection.peek();
    const isNearby = /^(\w+:\/\/)?(localhost|127\.|\[::1])/.test(address.peek().url);
    const interval = isNearby ? CHECK_NEARBY_MS : CHECK_FAR_AWAY_MS;
    const age = Date.now() - (now.state === "connected" ? now.time : checked);
    const wasThere = now.state === "connected" || (now.state === "failed" && now.lost);
    if (!wasThere || attempt || document.hidden || age < interval) return;
    checked = Date.now();
    void connect({ quietly: now.state === "failed" || age < 3 * interval });
  }
  check();
  const timer = setInterval(check, CHECK_NEARBY_MS / 4);
  document.addEventListener("visibilitychange", check);
  return () => {
    clearInterval(timer);
    document.removeEventListener("visibilitychange", check);
  };
}

/** Nothing is sent to an address that the user has not given or confirmed. */
export function startDiscovery(): void {
  address.subscribe(cancelConnecting);
  if (workerUrl.peek()) void connect();
}

/** It stays through a check of the connection, so that a spoken answer goes on playing. */
export const speechModel = signal<Served | undefined>(undefined);
effect(() => {
  if (connection.value.state === "connecting") return;
  const speech = listing.value?.speech ?? undefined;
  if (JSON.stringify(speech) !== JSON.stringify(speechModel.peek())) speechModel.value = speech;
});
