// The native worker: its address, and whether it answers right now.

import { computed, effect, signal } from "@preact/signals";
import * as v from "valibot";
import { describe } from "../../runtime/protocol";
import { preference } from "../state/preferences";
import { callWithin } from "../state/python";
import { servedByWorker, workerKey, workerUrl } from "./settings";

export const DEFAULT_WORKER_URL = "http://127.0.0.1:8000";
const PATIENCE_SECONDS = 10;
const CHECK_EVERY_MS = 2000;

interface Served {
  id: string;
  kind: "language" | "speech";
  harmony?: boolean;
  engine?: string;
  voices?: string[];
  /** The command that started the worker. */
  command?: string;
}

export type Connection =
  | { state: "none" | "connecting" }
  | { state: "connected"; models: Served[]; time: number }
  /** `lost` if it had answered before. */
  | { state: "failed"; reason: string; lost: boolean };

export const address = computed(() => ({
  url: workerUrl.value.trim() || DEFAULT_WORKER_URL,
  key: workerKey.value,
}));

export const connection = signal<Connection>({ state: "none" });
let attempt: AbortController | undefined;

/** How the worker that answered last was started. */
const lastStart = preference(
  "worker-command",
  v.nullable(v.object({ url: v.string(), command: v.string() })),
  null,
);

export const startCommand = computed(() => {
  if (lastStart.value?.url === address.value.url) return lastStart.value.command;
  return commandFor("MODEL");
});

/** For a worker that does not say how it was started. */
function commandFor(model: string, engine?: string): string {
  const { url, key } = address.value;
  const port = /:(\d+)(\/|$)/.exec(url)?.[1] ?? "8000";
  return [
    `harmony serve --model ${model}`,
    engine && `--engine ${engine}`,
    port !== "8000" && `--port ${port}`,
    key && "--api-key KEY",
    !servedByWorker && `--allow-origin ${location.origin}`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function cancelConnecting(): void {
  attempt?.abort();
  attempt = undefined;
  connection.value = { state: "none" };
}

/** Asks the worker what it serves. Asked `quietly`, the page shows no change until it knows. */
export async function connect({ quietly = false } = {}): Promise<void> {
  attempt?.abort();
  const { signal } = (attempt = new AbortController());
  const [worker, before] = [address.peek(), connection.peek()];
  if (!quietly) connection.value = { state: "connecting" };
  try {
    const patience = { seconds: PATIENCE_SECONDS, subject: worker.url, signal };
    const models = await callWithin<Served[]>("worker.models", { worker }, patience);
    connection.value = { state: "connected", models, time: Date.now() };
    const { id = "MODEL", engine } = languageModel.peek() ?? {};
    const told = models[0]?.command;
    // The worker leaves its key out, and without the flag it would start with none.
    const command = told ? told + (worker.key ? " --api-key KEY" : "") : commandFor(id, engine);
    const known = lastStart.peek();
    if (known?.command !== command || known.url !== worker.url)
      lastStart.value = { url: worker.url, command };
  } catch (error) {
    if (signal.aborted) return;
    const lost = before.state === "connected" || (before.state === "failed" && before.lost);
    connection.value = { state: "failed", reason: describe(error), lost };
  } finally {
    if (!signal.aborted) attempt = undefined;
  }
}

/** Keeps the state true for as long as it is on show. Returns the function that ends that. */
export function watchConnection(): () => void {
  function check(): void {
    const now = connection.peek();
    const wasThere = now.state === "connected" || (now.state === "failed" && now.lost);
    if (!wasThere || attempt || document.hidden) return;
    const isOld = now.state === "connected" && Date.now() - now.time > 3 * CHECK_EVERY_MS;
    void connect({ quietly: !isOld });
  }
  check();
  const timer = setInterval(check, CHECK_EVERY_MS);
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

const served = (kind: Served["kind"]) =>
  computed(() => {
    const now = connection.value;
    return now.state === "connected" ? now.models.find((m) => m.kind === kind) : undefined;
  });
export const languageModel = served("language");

/** It stays through a check of the connection, so that a spoken answer goes on playing. */
export const speechModel = signal<Served | undefined>(undefined);
const speaking = served("speech");
effect(() => {
  if (connection.value.state === "connecting") return;
  if (JSON.stringify(speaking.value) !== JSON.stringify(speechModel.peek()))
    speechModel.value = speaking.value;
});
