// The open log, and the work that indexes it in slices. See harmony/browser/page/logs.py.
//
// The page's own Python gives the first rows at once. A large file then moves to a second Python,
// so that no row, however long, holds up typing.

import { batch, computed, effect, signal } from "@preact/signals";
import type { LineEnds, LogProgress, LogSource, TableQuery } from "../../runtime/messages";
import {
  PythonClient,
  type CallOptions,
  type EventOf,
  type Method,
  type Params,
} from "../../runtime/client";
import { keptDocuments, loadDocuments, type Doc } from "../state/documents";
import type { Options } from "../state/draft";
import { generation, python, query, site, toFailure } from "../state/python";
import { inspectedRow, logSize } from "../state/view";
import { Copies, editsIn } from "./copies";
import { startHelpers } from "./helpers";
import { findLineEnds } from "./line-ends";
import { receive } from "./transfer";

export const SORTS = ["line", "run", "tokens", "turns", "calls", "problems", "repairs"] as const;
export type Sort = (typeof SORTS)[number];

export type Query = TableQuery & { sort: Sort };

/** How far the work is, on this query. */
export type Progress = LogProgress & { query: Query };

/** The methods that are about one log, by the second half of their names. */
type LogMethod = { [Name in Method]: Name extends `logs.${infer Short}` ? Short : never }[Method];

const EVERY_ROW: Query = { search: "", where: "", sort: "line", descending: false };
const SHARED_SLICE_SECONDS = 0.01;
const OWN_SLICE_SECONDS = 0.08;
/** The second Python's start takes a core, which the first rows need more. */
const OWN_DELAY_MS = 500;
const BYTES_WORTH_HELPERS = 5_000_000;
const REDRAW_MS = 250;
const EDITS_DELAY_MS = 300;

let lastId = 0;

export class Log {
  readonly id = ++lastId;
  readonly source;
  readonly query = signal(EVERY_ROW);
  readonly progress = signal<Progress | null>(null);
  readonly failure = signal("");
  readonly ticked = signal<ReadonlySet<number>>(new Set());
  /** The row that was shown last, and a place in the table to bring into view. */
  readonly row = signal(0);
  readonly position = signal(0);
  /** How many rows `export("chosen")` has, as far as is known. */
  readonly chosen = computed(() => this.ticked.value.size || (this.progress.value?.matches ?? 0));

  readonly copies: Copies;
  /** Whether it is the worker's log, whose rows are requests. */
  hasRequests = false;
  /** Whether it is the traffic of the worker that serves the page, which grows. */
  isLive = false;

  private readonly editing = query(() => this.copies.drafts(), editsIn, EDITS_DELAY_MS);
  /** As text, so that the work starts again only when they differ. */
  private readonly editedRows = computed(() =>
    JSON.stringify(this.editing.answer.value.value?.rows ?? {}),
  );
  private readonly client = signal(python);
  private readonly size = signal(0);
  private own: PythonClient | undefined;
  /** Whether the page's Python does the indexing: of a small file, or if no other can start. */
  private readonly shares = signal(false);
  private starting: ReturnType<typeof setTimeout> | undefined;
  private readonly closing = new AbortController();
  private readonly lineEnds: Promise<LineEnds[]>;
  private stops: (() => void)[] = [];

  constructor(
    public file: File,
    { dialect, schemas, context_length }: Options,
    readonly url?: string,
  ) {
    this.source = signal({ id: this.id, dialect, schemas, context_length });
    this.copies = new Copies(file.name);
    this.lineEnds = findLineEnds(file, this.closing.signal).catch(() => []);
  }

  ask<Name extends LogMethod>(
    method: Name,
    params: Omit<Params<`logs.${Name}`>, "source">,
    options?: CallOptions<EventOf<`logs.${Name}`>>,
  ) {
    const files = new Map([[this.file.name, this.file]]);
    const all = { source: this.source.peek(), ...params } as unknown as Params<`logs.${Name}`>;
    return this.client.peek().call(`logs.${method}`, all, { ...options, files });
  }

  /** Whether the file is a log. */
  async open(): Promise<boolean> {
    const found = await this.ask("open", {});
    this.shares.value = found?.is_small ?? false;
    this.hasRequests = found?.has_requests ?? false;
    if (this.hasRequests) this.change({ sort: "run" });
    return found !== null;
  }

  /** Adds whole lines to the end of the file. */
  append(lines: Blob): void {
    this.file = new File([this.file, lines], this.file.name);
    this.size.value = this.file.size;
  }

  /** Finds the copies of its rows that were saved earlier. `shown` may be one that is not saved. */
  async findCopies(shown: Doc): Promise<void> {
    await loadDocuments();
    const claims = [shown, ...keptDocuments.value].map((doc) => this.copies.claimOf(doc));
    const rows = claims.flatMap((claim) => (claim ? [claim.number] : []));
    if (!rows.length) return;
    const facts = await this.ask("facts", { rows });
    this.copies.note(rows.flatMap((row, at) => (facts[at] ? [[row, facts[at]]] : [])));
  }

  start(): void {
    if (!this.shares.value || this.isLive) void this.prepareOwnPython();
    const stopWorking = effect(() => {
      const [query, client] = [this.query.value, this.client.value];
      const isOwn = client !== python;
      // eslint-disable-next-line @typescript-eslint/no-unused-expressions -- reading subscribes
      [this.source.value, this.size.value, isOwn || generation.value];
      const seconds = isOwn ? OWN_SLICE_SECONDS : SHARED_SLICE_SECONDS;
      const onlyFinds = !isOwn && !this.shares.value;
      const stopped = new AbortController();
      const rows = JSON.parse(this.editedRows.value) as Record<string, string>;
      void this.work(query, rows, { seconds, onlyFinds }, stopped.signal);
      return () => stopped.abort();
    });
    const isMeasured = computed(() => this.progress.value?.is_done ?? false);
    const stopHelpers = effect(() => {
      // eslint-disable-next-line @typescript-eslint/no-unused-expressions -- reading subscribes
      this.source.value;
      if (this.client.value === python || isMeasured.value) return;
      if (this.file.size < BYTES_WORTH_HELPERS || this.isLive) return;
      const stopped = new AbortController();
      startHelpers(this, stopped.signal);
      return () => stopped.abort();
    });
    this.stops.push(stopWorking, stopHelpers, this.editing.start());
  }

  stop(): void {
    this.closing.abort();
    clearTimeout(this.starting);
    this.stops.forEach((stop) => stop());
    this.own?.stop("The file was closed.");
    this.release();
  }

  private release(): void {
    python.call("logs.close", { id: this.id }).catch(() => undefined);
  }

  private async prepareOwnPython(): Promise<void> {
    for (const lines of await this.lineEnds) {
      if (this.closing.signal.aborted) return;
      // Without them, Python finds the lines itself.
      await this.ask("add_lines", { lines }).catch(() => undefined);
    }
    if (this.closing.signal.aborted) return;
    this.starting = setTimeout(() => this.startOwnPython(), OWN_DELAY_MS);
  }

  private startOwnPython(): void {
    const own: PythonClient = new PythonClient(site, ({ state }) => {
      if (state === "loading") this.client.value = python;
      else if (state === "ready") void this.moveTo(own);
      else batch(() => ((this.client.value = python), (this.shares.value = true)));
    });
    this.own = own;
  }

  /** Once it has found the rows that are listed already, so that the table never gets shorter. */
  private async moveTo(own: PythonClient): Promise<void> {
    const files = new Map([[this.file.name, this.file]]);
    try {
      const source = this.source.peek();
      for (const lines of await this.lineEnds)
        await own.call("logs.add_lines", { source, lines }, { files });
      await own.call("logs.facts", { source, rows: [this.progress.peek()?.rows ?? 0] }, { files });
    } catch {
      this.shares.value = true;
      return;
    }
    this.client.value = own;
    this.release();
  }

  /** With `onlyFinds` it measures no row, since a long one would hold up typing. */
  private async work(
    query: Query,
    edited: Record<string, string>,
    { seconds, onlyFinds }: { seconds: number; onlyFinds: boolean },
    stopped: AbortSignal,
  ): Promise<void> {
    let drawn = -Infinity;
    try {
      await this.ask("edit", { rows: edited });
      for (let isLast = false; !isLast;) {
        const found = await this.ask("work", { query, seconds, only_find: onlyFinds });
        if (stopped.aborted) return;
        isLast = found.is_done || (onlyFinds && found.is_whole);
        const hasEnded = isLast || found.is_listed !== this.progress.peek()?.is_listed;
        if (!hasEnded && performance.now() - drawn < REDRAW_MS) continue;
        drawn = performance.now();
        batch(() => ((this.progress.value = { ...found, query }), (this.failure.value = "")));
      }
    } catch (error) {
      if (!stopped.aborted) this.failure.value = toFailure(error).message;
    }
  }

  change(part: Partial<Query>): void {
    batch(() => {
      this.query.value = { ...this.query.value, ...part };
      this.position.value = 0;
    });
  }

  /** Scrolls the table to a row, if it is listed. */
  async reveal(row: number): Promise<void> {
    const params = { query: this.query.value, row, by: 0 };
    const found = await this.ask("step", params).catch(() => null);
    if (found?.row === row) this.position.value = found.position;
  }

  /** The rows are measured anew. */
  measureWith(change: Partial<LogSource>): void {
    this.source.value = { ...this.source.value, ...change };
  }

  tick(rows: number[], on: boolean): void {
    const ticked = new Set(this.ticked.value);
    for (const row of rows) ticked[on ? "add" : "delete"](row);
    this.ticked.value = ticked;
  }

  /** The user's copy of a row, which comes back in its place. */
  copyOf = (row: number) => this.copies.all.value.get(row);

  /** "others" are the rows that match and are not ticked. */
  async export(which: "chosen" | "others", signal?: AbortSignal) {
    const edits = await editsIn(this.copies.drafts());
    if (edits.faults.length) throw new Error(`Put this right first. ${edits.faults.join(" ")}`);
    const ticked = [...this.ticked.value].sort((a, b) => a - b);
    const params = {
      query: this.query.value,
      only: which === "chosen" && ticked.length ? ticked : null,
      without: which === "others" ? ticked : [],
      edits: edits.rows,
    };
    const { parts, onEvent } = receive();
    await this.ask("export", params, { signal, onEvent });
    const stem = this.file.name.replace(/(\.\w{2,7})?(\.(gz|bz2|xz))?$/, "");
    return { file: new File(parts, `${stem}-rows.jsonl`), notes: edits.notes };
  }
}

export const log = signal<Log | null>(null);

export function showLog(next: Log): void {
  closeLog();
  next.start();
  log.value = next;
  logSize.value = "half";
}

export function closeLog(): void {
  log.value?.stop();
  log.value = inspectedRow.value = null;
}
