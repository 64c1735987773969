// The page's Python worker, and values that follow the draft through it.

import { batch, computed, effect, signal, untracked, type ReadonlySignal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";
import { HarmonyError, PythonClient } from "../../runtime/client";
import type { CallOptions, EventOf, Method, Params, ResultOf } from "../../runtime/client";
import { describe, type Failure, type Status } from "../../runtime/protocol";

export const site = new URL("..", import.meta.url);
export const status = signal<Status>({ state: "loading", step: "", fraction: 0 });

/** How many workers have started. What a worker remembered is gone when this changes. */
export const generation = signal(0);

export const python = new PythonClient(site, (next) => {
  if (next.state === "loading" && status.peek().state !== "loading") generation.value++;
  status.value = next;
});

export const toFailure = (error: unknown): Failure =>
  error instanceof HarmonyError ? error.failure : { message: describe(error) };

export interface Answer<T> {
  /** The last good result. It stays beside an error, so that the view need not go blank. */
  value?: T;
  failure?: Failure;
}

export interface Query<T> {
  answer: ReadonlySignal<Answer<T>>;
  /** True while `answer` is that to an older input. */
  pending: ReadonlySignal<boolean>;
  start: () => () => void;
}

/** Queries that have not yet answered for their newest input. */
const waiting = signal(0);
export const busy = computed(() => waiting.value > 0);

/**
 * Keeps `ask(input())` up to date, where `input` reads signals and returns null for "nothing".
 * One request is in flight at a time and the newest input goes next, so replies cannot pile up
 * or arrive out of order.
 */
export function query<Input, T>(
  input: () => Input | null,
  ask: (input: Input) => Promise<T>,
  delayMs = 0,
): Query<T> {
  const answer = signal<Answer<T>>({});
  const pending = signal(true);
  const settle = (result: Answer<T>) =>
    batch(() => {
      answer.value = result;
      pending.value = next !== undefined;
    });
  let next: Input | null | undefined;
  let running = false;

  async function drain(): Promise<void> {
    running = true;
    waiting.value++;
    while (next !== undefined) {
      const current = next;
      if (delayMs && current !== null) await new Promise((done) => setTimeout(done, delayMs));
      if (current !== next) continue;
      next = undefined;
      const started = generation.peek();
      try {
        settle(current === null ? {} : { value: await ask(current) });
      } catch (error) {
        // A worker's death is no fault of the input: the next worker is asked again.
        const died = generation.peek() !== started || status.peek().state === "failed";
        if (!died) settle({ ...answer.peek(), failure: toFailure(error) });
      }
    }
    waiting.value--;
    running = false;
  }

  const start = () =>
    effect(() => {
      // eslint-disable-next-line @typescript-eslint/no-unused-expressions -- reading subscribes
      generation.value;
      next = input();
      pending.value = true;
      if (!running) untracked(() => void drain());
    });
  return { answer, pending, start };
}

/** A query that lives as long as its component. */
export function useQuery<Input, T>(...args: Parameters<typeof query<Input, T>>) {
  const { answer, pending, start } = useMemo(() => query(...args), []);
  useEffect(start, []);
  return { ...answer.value, pending: pending.value };
}

/** Waits until `isDone`, which reads signals. Rejects if Python fails, or `signal` is aborted. */
export function until(isDone: () => boolean, signal?: AbortSignal): Promise<void> {
  let stop: () => void;
  const done = new Promise<void>((resolve, reject) => {
    stop = effect(() => {
      if (isDone()) resolve();
      else if (status.value.state === "failed") reject(new Error(status.value.message));
    });
  });
  return unlessAborted(done, signal).finally(() => stop());
}

export const untilReady = (signal?: AbortSignal) =>
  until(() => status.value.state === "ready", signal);

/** Gives up at once when `signal` is aborted, whether or not the work has noticed. */
export function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

interface Patience<Event> extends CallOptions<Event> {
  /** How long it may go without an answer or an event. */
  seconds: number;
  /** What did not answer. */
  subject: string;
}

/** A call that waits on something outside the page, and so must not wait for ever. */
export async function callWithin<Name extends Method>(
  method: Name,
  params: Params<Name>,
  { seconds, subject, onEvent, files, signal: cancelled }: Patience<EventOf<Name>>,
): Promise<ResultOf<Name>> {
  await untilReady(cancelled);
  const late = new AbortController();
  const signal = AbortSignal.any(cancelled ? [late.signal, cancelled] : [late.signal]);
  const giveUp = () => late.abort(new Error(`${subject} did not answer for ${seconds} seconds.`));
  let timer = setTimeout(giveUp, seconds * 1000);
  function hear(event: EventOf<Name>): void {
    clearTimeout(timer);
    timer = setTimeout(giveUp, seconds * 1000);
    if (!signal.aborted) onEvent?.(event);
  }
  const call = python.call(method, params, { files, signal, onEvent: hear });
  return unlessAborted(call, signal).finally(() => clearTimeout(timer));
}
