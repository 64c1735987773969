// The model's server: its address, what it serves, and whether it answers right now.

import { computed, effect, signal } from "@preact/signals";
import * as v from "valibot";
import type { ListedModel, ModelListing } from "../../runtime/messages";
import { isSameServer, withoutCredentials } from "../../keys";
import { HarmonyError } from "../../runtime/client";
import { describe } from "../../runtime/protocol";
import { preference } from "../state/preferences";
import { callWithin } from "../state/python";
import { servedByWorker, serverModel, workerUrl } from "./settings";

export const DEFAULT_WORKER_URL = "http://127.0.0.1:8000";
export const PATIENCE_SECONDS = 10;
/** A server may first have to load its model. */
export const LOADING_SECONDS = 600;
const CHECK_NEARBY_MS = 2000;
/** A provider's list of models is long, and it counts requests. */
const CHECK_FAR_AWAY_MS = 30_000;

export type Connection =
  | { state: "none" | "connecting" }
  | { state: "connected"; listing: ModelListing; time: number }
  /** `lost` if it had answered before. `isSilent` unless the reason is an answer of its own. */
  | { state: "failed"; reason: string; lost: boolean; isSilent: boolean };

const serverUrl = computed(() => workerUrl.value.trim() || DEFAULT_WORKER_URL);

/**
 * The key, with the address that it was typed for. It is never stored: see ../../keys.ts.
 * One that is typed while the address is empty belongs to the first address that is then asked.
 */
const typedKey = signal<{ key: string; url: string | null }>({ key: "", url: null });

/** The key for the address that is now in the form. For any other address there is none. */
export const serverKey = computed(() => {
  const { key, url } = typedKey.value;
  return url === null || isSameServer(url, serverUrl.value) ? key : "";
});

export function setServerKey(key: string): void {
  typedKey.value = { key, url: workerUrl.value.trim() || null };
}

function bindKey(): void {
  const { key, url } = typedKey.peek();
  typedKey.value = { key, url: url ?? serverUrl.peek() };
}

export const address = computed(() => ({ url: serverUrl.value, key: serverKey.value }));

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
  lastStart.value?.url === withoutCredentials(serverUrl.value) ? lastStart.value.command : null,
);

function commandOf({ language, speech }: ModelListing, key: string): string | null {
  const command = (language[0] ?? speech)?.command;
  if (!command) return null;
  // A worker does not tell its key, and started without one it would be open.
  return key ? `HARMONY_API_KEY=KEY ${command}` : command;
}

export function cancelConnecting(): void {
  attempt?.abort();
  attempt = undefined;
  connection.value = { state: "none" };
}

/** Asks the server what it serves. Asked `quietly`, the page shows no change until it knows. */
export async function connect({ quietly = false } = {}): Promise<void> {
  bindKey();
  attempt?.abort();
  const { signal } = (attempt = new AbortController());
  const before = connection.peek();
  const worker = { ...address.peek(), model: serverModel.peek().trim() || null };
  if (!quietly) connection.value = { state: "connecting" };
  try {
    const patience = { seconds: PATIENCE_SECONDS, subject: worker.url, signal };
    const listing = await callWithin("servers.models", { worker }, patience);
    connection.value = { state: "connected", listing, time: Date.now() };
    const start = { url: withoutCredentials(worker.url), command: commandOf(listing, worker.key) };
    if (JSON.stringify(start) !== JSON.stringify(lastStart.peek())) lastStart.value = start;
  } catch (error) {
    if (signal.aborted) return;
    const lost = before.state === "connected" || (before.state === "failed" && before.lost);
    const isSilent = !(error instanceof HarmonyError) || error.failure.code === "unreachable";
    connection.value = { state: "failed", reason: describe(error), lost, isSilent };
  } finally {
    if (!signal.aborted) attempt = undefined;
  }
}

/** Goes to a server that the user did not type: one that was found, or that of an earlier run. */
export function switchTo(url: string): Promise<void> {
  bindKey();
  if (url !== listing.value?.url) workerUrl.value = url;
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
export const speechModel = signal<ListedModel | undefined>(undefined);
effect(() => {
  if (connection.value.state === "connecting") return;
  const speech = listing.value?.speech ?? undefined;
  if (JSON.stringify(speech) !== JSON.stringify(speechModel.peek())) speechModel.value = speech;
});
