// The page's end of the Python worker: requests with ids, and a new worker when one dies.

import type { Methods } from "./messages";
import {
  SNAPSHOT_MAKER,
  type Failure,
  type Files,
  type Notice,
  type Request,
  type Status,
} from "./protocol";

export class HarmonyError extends Error {
  override name = "HarmonyError";
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

export type Method = keyof Methods;
export type Params<Name extends Method> = Methods[Name]["params"];
export type EventOf<Name extends Method> = Methods[Name]["event"];
export type ResultOf<Name extends Method> = Methods[Name]["result"];

export interface CallOptions<Event> {
  onEvent?: (event: Event) => void;
  /** Asks Python to stop. The call then ends as Python sees fit, with a result or an error. */
  signal?: AbortSignal;
  files?: Files;
}

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
  onEvent?(event: unknown): void;
}

const MAX_RESTARTS_A_MINUTE = 3;
const STALL_SECONDS = 120;

export class PythonClient {
  private worker: Worker | null = null;
  private pending = new Map<number, Pending>();
  private lastId = 0;
  private deaths: number[] = [];
  private reasonStopped = "";
  private stalling: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly site: URL,
    private readonly onStatus: (status: Status) => void,
  ) {
    this.restart();
  }

  call<Name extends Method>(
    method: Name,
    params: Params<Name>,
    options: CallOptions<EventOf<Name>> = {},
  ) {
    return new Promise<ResultOf<Name>>((resolve, reject) => {
      if (!this.worker) throw new HarmonyError({ message: this.reasonStopped });
      const id = ++this.lastId;
      this.send({ id, method, params: JSON.stringify(params), files: options.files });
      this.pending.set(id, { resolve, reject, onEvent: options.onEvent });
      const cancel = () => this.send({ id, cancel: true });
      if (options.signal?.aborted) cancel();
      else options.signal?.addEventListener("abort", cancel);
    });
  }

  restart(reason = "Python was restarted. Try again."): void {
    this.stop(reason);
    const url = new URL(BUILD.worker, this.site);
    const worker = (this.worker = startWorker(url));
    let ready = false;
    this.report({ state: "loading", step: "Downloading Python", fraction: 0 });

    const died = (cause: string) => {
      if (this.worker !== worker) return;
      const now = performance.now();
      this.deaths = [...this.deaths.filter((time) => now - time < 60_000), now];
      if (ready && this.deaths.length <= MAX_RESTARTS_A_MINUTE) {
        this.restart(`Python stopped (${cause}) and was restarted. Try again.`);
      } else {
        this.fail(`Python ${ready ? "keeps stopping" : "could not start"}: ${cause}.`);
      }
    };
    worker.onerror = (event) => died(event.message || `${url.href} could not be loaded`);
    worker.onmessage = ({ data }: MessageEvent<Notice>) => {
      if (this.worker !== worker) return;
      if ("lock" in data) {
        void navigator.locks.request(data.lock, () => died("its worker ended"));
      } else if ("crashed" in data) {
        died(data.crashed);
      } else if ("id" in data) {
        this.settle(data.id, data.kind, JSON.parse(data.json));
      } else if (data.status.state === "failed") {
        this.fail(data.status.message);
      } else {
        ready = data.status.state === "ready";
        this.report(data.status);
      }
    };
  }

  /** Ends the worker. Calls in flight, and later ones, fail with `reason`. */
  stop(reason: string): void {
    clearTimeout(this.stalling);
    this.worker?.terminate();
    this.worker = null;
    this.reasonStopped = reason;
    for (const id of [...this.pending.keys()]) this.settle(id, "error", { message: reason });
  }

  /** Ends a job that takes too long. Only ending the worker can interrupt Python. */
  cancel(): void {
    this.fail("Python was stopped. Take out what made it slow, or undo it, and try again.");
  }

  private report(status: Status): void {
    clearTimeout(this.stalling);
    if (status.state === "loading") {
      const message = `Python's start made no progress for ${STALL_SECONDS} seconds.`;
      const giveUp = () => this.fail(`${message} Check the connection.`);
      this.stalling = setTimeout(giveUp, STALL_SECONDS * 1000);
    }
    this.onStatus(status);
  }

  private fail(message: string): void {
    this.stop(message);
    this.onStatus({ state: "failed", message });
  }

  private send(request: Request): void {
    this.worker?.postMessage(request);
  }

  private settle(id: number, kind: string, payload: unknown): void {
    const call = this.pending.get(id);
    if (kind === "event") {
      call?.onEvent?.(payload);
      return;
    }
    this.pending.delete(id);
    if (kind === "result") call?.resolve(payload);
    else call?.reject(new HarmonyError(payload as Failure));
  }
}

/** Has a snapshot of a started Python stored, from which this site's later workers start. */
export function keepSnapshot(site: URL): void {
  new Worker(new URL(BUILD.worker, site), { type: "module", name: SNAPSHOT_MAKER });
}

function startWorker(url: URL): Worker {
  if (url.origin === location.origin) return new Worker(url, { type: "module" });
  // A worker's script must come from the page's origin, but may import one from elsewhere.
  const script = new Blob([`import ${JSON.stringify(url.href)};`], { type: "text/javascript" });
  return new Worker(URL.createObjectURL(script), { type: "module" });
}
