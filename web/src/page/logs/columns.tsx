// The table's columns. The worker's log has its own. logs.css has their widths.

import type { ComponentChildren } from "preact";
import { formatNumber } from "../../format";
import type { TableEntry } from "../../runtime/messages";
import type { Log, Sort } from "./log";

interface Column {
  title: string;
  style: string;
  sort?: Sort;
  cell: (entry: TableEntry, log: Log) => ComponentChildren;
}

const marked = (value: number | undefined, tone: string) =>
  value ? <span class={`pill ${tone}`}>{formatNumber(value)}</span> : "";

function opening({ row, opening, figures, request }: TableEntry, log: Log) {
  const isBad = request ? request.status !== 200 : figures?.faults.includes("cannot-read");
  return (
    <>
      {log.copyOf(row) && <span class="pill live">your copy</span>}
      <span class={isBad ? "error" : undefined}>{opening}</span>
    </>
  );
}

function tokens({ figures }: TableEntry, log: Log) {
  if (!figures) return "…";
  if (figures.tokens === null) return "";
  const isTooLong = figures.tokens > log.source.value.context_length;
  return isTooLong ? marked(figures.tokens, "error") : formatNumber(figures.tokens);
}

function calls({ figures }: TableEntry) {
  if (!figures?.calls) return "";
  const names = figures.tools.map((name) => name.replace(/^functions\./, ""));
  return `${formatNumber(figures.calls)} × ${names.join(", ")}`;
}

function run({ run }: TableEntry) {
  if (!run) return "…";
  const [firstRow, step] = run;
  if (step === 1) return <b>Run {formatNumber(firstRow + 1)}</b>;
  return (
    <span class="muted">
      Run {formatNumber(firstRow + 1)}, step {step}
    </span>
  );
}

function status({ request }: TableEntry) {
  return request?.status === 200 ? "200" : marked(request?.status ?? undefined, "error");
}

const clock = (time = "") => (time ? new Date(time).toLocaleTimeString([], { hour12: false }) : "");

const ROW: Column = {
  title: "Row",
  style: "figure",
  sort: "line",
  cell: ({ row }) => formatNumber(row + 1),
};
const TOKENS: Column = { title: "Tokens", style: "figure", sort: "tokens", cell: tokens };
const REPAIRS: Column = {
  title: "Repairs",
  style: "figure spare",
  sort: "repairs",
  cell: ({ figures }) => marked(figures?.repairs, "warning"),
};

const OF_CONVERSATIONS: Column[] = [
  ROW,
  { title: "First message", style: "words", cell: opening },
  TOKENS,
  { title: "Turns", style: "figure spare", sort: "turns", cell: ({ figures }) => figures?.turns },
  { title: "Tools called", style: "names spare", sort: "calls", cell: calls },
  {
    title: "Problems",
    style: "figure",
    sort: "problems",
    cell: ({ figures }) => marked(figures?.problems, "error"),
  },
  REPAIRS,
  { title: "Faults", style: "names spare", cell: ({ figures }) => figures?.faults.join(", ") },
];

const OF_REQUESTS: Column[] = [
  { ...ROW, style: "figure spare" },
  { title: "Run", style: "words", sort: "run", cell: run },
  { title: "Time", style: "names spare", cell: ({ request }) => clock(request?.time) },
  { title: "Client", style: "names spare", cell: ({ request }) => request?.client },
  { title: "Reply", style: "words", cell: opening },
  { title: "Status", style: "figure", cell: status },
  { ...TOKENS, style: "figure spare" },
  { title: "Seconds", style: "figure spare", cell: ({ request }) => request?.seconds?.toFixed(1) },
  REPAIRS,
];

export const columnsOf = (log: Log) => (log.hasRequests ? OF_REQUESTS : OF_CONVERSATIONS);
