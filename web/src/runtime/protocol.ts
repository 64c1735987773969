// The messages between a client and a worker. The Python worker and the bridge both speak them.
// Payloads travel as JSON text, which Python reads far faster than it walks JavaScript objects.

/** Files by their path, as from a dropped file or a picked folder. */
export type Files = Map<string, Blob>;

export type Request =
  { id: number; method: string; params: string; files?: Files } | { id: number; cancel: true };

export interface Reply {
  id: number;
  /** Any number of events come before a request's one result or error. */
  kind: "event" | "result" | "error";
  json: string;
}

export type Status =
  | { state: "loading"; step: string; fraction: number }
  | { state: "ready" }
  | { state: "failed"; message: string };

/** From the Python worker. It holds the Web Lock named `lock` for as long as it lives. */
export type Notice = Reply | { status: Status } | { lock: string } | { crashed: string };

/** A Python worker of this name makes a snapshot, and ends. */
export const SNAPSHOT_MAKER = "snapshot";

export type { Failure } from "./messages";

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
