// Draws only the rows that are on the screen, and asks Python only for those.

import { useComputed, useSignal, useSignalEffect } from "@preact/signals";
import { ArrowDown, ArrowUp } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { TableEntry } from "../../runtime/messages";
import { place, showRow, stepRow } from "../state/files";
import { useQuery } from "../state/python";
import { complain, inspectedRow, showPanes, showsConversation } from "../state/view";
import { columnsOf } from "./columns";
import type { Log, Sort } from "./log";

/** As in logs.css. */
const ROW_HEIGHT = 30;
/** Browsers draw no element that is much taller. Beyond it, a pixel of scrolling goes further. */
const MAX_HEIGHT = 10_000_000;
const SPARE_ROWS = 8;

export function Table({ log }: { log: Log }) {
  const ref = useRef<HTMLDivElement>(null);
  const [scrolled, height] = [useSignal(0), useSignal(0)];
  const asked = useSignal(1);
  const lastTicked = useRef(0);

  const frame = useComputed(() => {
    const matches = log.progress.value?.matches ?? 0;
    const [whole, room] = [matches * ROW_HEIGHT, Math.max(0, height.value - ROW_HEIGHT)];
    const stretch = whole > MAX_HEIGHT ? (whole - room) / (MAX_HEIGHT - room) : 1;
    return { matches, room, stretch, top: scrolled.value * stretch, whole };
  });
  const start = useComputed(
    () => SPARE_ROWS * Math.max(0, Math.floor(frame.value.top / ROW_HEIGHT / SPARE_ROWS) - 1),
  );
  const { value, pending } = useQuery(
    () => {
      const count = Math.ceil(height.value / ROW_HEIGHT) + 3 * SPARE_ROWS;
      const query = log.progress.value?.query;
      return query && height.value && asked.value ? { query, start: start.value, count } : null;
    },
    async (params) => {
      const page = await log.ask("page", params);
      if (page.is_cut) asked.value++;
      return { ...params, ...page };
    },
  );

  useLayoutEffect(() => {
    const element = ref.current as HTMLElement;
    const observer = new ResizeObserver(() => (height.value = element.clientHeight));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  useSignalEffect(() => {
    // eslint-disable-next-line @typescript-eslint/no-unused-expressions -- reading subscribes
    [log.query.value, height.value];
    const [wanted, { top, room, stretch }] = [log.position.value * ROW_HEIGHT, frame.peek()];
    const to = Math.min(wanted, Math.max(top, wanted + ROW_HEIGHT - room));
    if (room && to !== top) ref.current?.scrollTo(0, to / stretch);
  });

  const { matches, top, whole, room } = frame.value;
  const { entries = [], start: first = 0 } = value ?? {};
  const shown = inspectedRow.value ?? place.value?.row;

  // New requests come into view, unless the user has scrolled back.
  const lastHeight = useRef(0);
  useLayoutEffect(() => {
    const wasAtTheEnd = top + room >= lastHeight.current - ROW_HEIGHT;
    if (log.isLive && wasAtTheEnd) ref.current?.scrollTo(0, whole);
    lastHeight.current = whole;
  }, [whole]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.target !== ref.current || event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.max(1, Math.floor(room / ROW_HEIGHT) - 1);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page };
    const by = { ...moves, End: matches, Home: -matches }[event.key];
    const { value: row } = log.row;
    if (by) stepRow(by).catch(complain);
    else if (event.key === " ") log.tick([row], !log.ticked.value.has(row));
    else if (event.key === "Enter") void openRow(row).then(focusConversation);
    else return;
    event.preventDefault();
  }

  /** With Shift, so are the rows between this one and the one that was ticked before. */
  async function tick(row: number, position: number, isRange: boolean): Promise<void> {
    const [on, from] = [!log.ticked.value.has(row), lastTicked.current];
    lastTicked.current = position;
    log.tick([row], on);
    if (!isRange) return;
    const range = { start: Math.min(from, position), count: Math.abs(from - position) + 1 };
    log.tick(await log.ask("numbers", { query: log.query.value, ...range }), on);
  }

  return (
    <div
      ref={ref}
      class={log.hasRequests ? "scroll rows requests" : "scroll rows"}
      role="grid"
      aria-label="Rows"
      aria-description="Up and Down show a row, Space ticks it, and Enter goes to its messages."
      aria-rowcount={matches + 1}
      aria-activedescendant={entries.some((e) => e.row === shown) ? `row-${shown}` : undefined}
      aria-busy={pending && value?.query !== log.query.value}
      tabIndex={0}
      onScroll={(event) => (scrolled.value = event.currentTarget.scrollTop)}
      onKeyDown={onKeyDown}
    >
      <Header log={log} />
      <div role="rowgroup" style={{ height: `${Math.min(whole, MAX_HEIGHT)}px` }}>
        {entries.map((entry, at) => (
          <div
            key={entry.row}
            id={`row-${entry.row}`}
            role="row"
            aria-rowindex={first + at + 2}
            aria-selected={entry.row === shown}
            data-starts-run={entry.run?.[1] === 1 || undefined}
            style={{ top: `${(first + at) * ROW_HEIGHT - top + scrolled.value}px` }}
            onClick={() => {
              log.position.value = first + at;
              void openRow(entry.row);
            }}
          >
            <label role="gridcell" class="tick" onClick={(event) => event.stopPropagation()}>
              <input
                type="checkbox"
                aria-label={`Tick row ${entry.row + 1}`}
                tabIndex={-1}
                checked={log.ticked.value.has(entry.row)}
                onClick={(event) => {
                  ref.current?.focus();
                  tick(entry.row, first + at, event.shiftKey).catch(complain);
                }}
              />
            </label>
            <Cells entry={entry} log={log} />
          </div>
        ))}
      </div>
      {matches === 0 && log.progress.value?.is_listed && (
        <div role="row" class="none">
          <span role="gridcell">No row matches.</span>
        </div>
      )}
    </div>
  );
}

export async function openRow(row: number): Promise<void> {
  showPanes();
  showsConversation.value = true;
  await showRow(row);
}

export const focusConversation = () =>
  requestAnimationFrame(() =>
    document.querySelector<HTMLElement>(".cards article, .exchange .raw")?.focus(),
  );

function Header({ log }: { log: Log }) {
  const { sort, descending } = log.query.value;
  const Arrow = descending ? ArrowDown : ArrowUp;
  // A figure is mostly sorted to find its largest values.
  const sortBy = (next: Sort) =>
    log.change({
      sort: next,
      descending: next === sort ? !descending : !["line", "run"].includes(next),
    });
  return (
    <div role="row" class="head" aria-rowindex={1}>
      <span role="columnheader">
        <span class="unseen">Ticked</span>
      </span>
      {columnsOf(log).map(({ title, style, sort: key }) => (
        <span
          key={title}
          role="columnheader"
          class={style}
          aria-sort={key === sort ? (descending ? "descending" : "ascending") : undefined}
        >
          {key ? (
            <button type="button" title="Sort" onClick={() => sortBy(key)}>
              {key === sort && <Arrow size={12} aria-hidden />}
              {title}
            </button>
          ) : (
            title
          )}
        </span>
      ))}
    </div>
  );
}

function Cells({ entry, log }: { entry: TableEntry; log: Log }) {
  return columnsOf(log).map(({ title, style, cell }) => {
    const content = cell(entry, log);
    const hint = typeof content === "string" && style.startsWith("names") ? content : undefined;
    return (
      <span key={title} role="gridcell" class={`${style} clipped`} title={hint}>
        {content}
      </span>
    );
  });
}
