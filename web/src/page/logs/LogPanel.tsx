import { useSignal } from "@preact/signals";
import * as icons from "lucide-preact";
import { useRef } from "preact/hooks";
import { count, formatNumber } from "../../format";
import { closeDataset, stepRow } from "../state/files";
import { until } from "../state/python";
import { complain, logSize, toast, type Toast } from "../state/view";
import { Alert, Button, Input, Segmented, SettledInput } from "../ui/controls";
import { Help } from "../ui/manual";
import { Menu, type MenuItem } from "../ui/overlays";
import { copyText, download } from "../ui/transfer";
import { linkTo } from "./link";
import type { Log } from "./log";
import { Reading } from "./Reading";
import { Summary } from "./Summary";
import { Table } from "./Table";

const VIEWS = { table: "Table", read: "Read", summary: "Summary" };
const SLOW_MS = 500;

export function LogPanel({ log }: { log: Log }) {
  const view = useSignal<keyof typeof VIEWS>("table");
  const panel = useRef<HTMLElement>(null);
  const size = logSize.value;

  function show(next: keyof typeof VIEWS): void {
    view.value = next;
    if (next === "read") logSize.value = "full";
    else if (size === "folded") logSize.value = "half";
  }
  function filter(where: string): void {
    log.change({ where, search: "" });
    show("table");
    requestAnimationFrame(() => panel.current?.querySelector<HTMLElement>(".rows")?.focus());
  }

  return (
    <section ref={panel} class="log" aria-label="Log" data-size={size}>
      <div class="toolbar log-title">
        <Button
          icon={size === "folded" ? icons.ChevronRight : icons.ChevronDown}
          label="Rows of the file"
          aria-expanded={size !== "folded"}
          onClick={() => (logSize.value = size === "folded" ? "half" : "folded")}
        />
        <h2 class="clipped">{log.file.name}</h2>
        <Counts log={log} onFilter={filter} />
        {size !== "folded" && (
          <Segmented label="Show the file as" value={view.value} choices={VIEWS} onChange={show} />
        )}
        <Actions log={log} />
        <span class="spare">
          <Help on="logs" place={log.hasRequests ? "logs#traffic" : "logs"} />
        </span>
        <span class="spare">
          <Button
            icon={size === "full" ? icons.Minimize2 : icons.Maximize2}
            label="Fill the page"
            aria-pressed={size === "full"}
            onClick={() => (logSize.value = size === "full" ? "half" : "full")}
          />
        </span>
        <Button
          icon={icons.X}
          label={log.isLive ? "Close Traffic" : "Close the dataset"}
          onClick={closeDataset}
        />
      </div>
      {size !== "folded" && (
        <>
          {view.value !== "summary" && <Filters log={log} />}
          <Faults log={log} />
          {view.value === "table" && <Table log={log} />}
          {view.value === "read" && <Reading log={log} />}
          {view.value === "summary" && <Summary log={log} onFilter={filter} />}
        </>
      )}
    </section>
  );
}

function Counts({ log, onFilter }: { log: Log; onFilter: (where: string) => void }) {
  const progress = log.progress.value;
  if (!progress) return <span class="log-counts" />;
  const { rows, matches, is_whole, is_listed, is_done, bad, query } = progress;
  const part = query.search || query.where ? `${formatNumber(matches)} of ` : "";
  const step = is_listed ? "Measuring" : part || query.sort !== "line" ? "Searching" : "Reading";
  const fraction = is_listed ? progress.measured : progress.listed;

  async function showBadRow(): Promise<void> {
    onFilter('"cannot-read" in faults');
    const asked = log.query.value;
    const found = () => log.progress.value?.query === asked && log.progress.value.matches > 0;
    await until(() => log.query.value !== asked || found());
    if (log.query.value === asked) await stepRow(1);
  }

  return (
    <span class="log-counts">
      <span class="muted number" data-testid="row-count" aria-busy={!is_listed}>
        {part}
        {count(rows, "row")}
        {!is_whole && " so far"}
      </span>
      {bad > 0 && !log.hasRequests && (
        <Button
          icon={icons.TriangleAlert}
          title="List the rows that cannot be read"
          onClick={() => void showBadRow().catch(complain)}
        >
          {count(bad, "bad row")}
        </Button>
      )}
      {!is_done && (
        <label class="row muted number">
          <progress value={fraction} />
          {step}, {Math.min(99, Math.floor(100 * fraction))}%
        </label>
      )}
    </span>
  );
}

function Filters({ log }: { log: Log }) {
  const { search, where } = log.query.value;
  const ticked = log.ticked.value.size;
  return (
    <div class="toolbar wraps log-filters">
      <Input
        type="search"
        aria-label="Search the rows"
        placeholder="Search the text"
        value={search}
        onChange={(text) => log.change({ search: text ?? "" })}
      />
      <SettledInput
        class="code"
        aria-label="Filter the rows"
        placeholder={`Filter, then Enter: ${log.hasRequests ? "repairs or status != 200" : 'tokens > 8000 and metadata.lang == "de"'}`}
        title="Names: tokens, turns, calls, problems, repairs, tools, channels, faults, shape, line, and the row's own fields"
        autocapitalize="off"
        spellcheck={false}
        value={where}
        onChange={(text) => text === where || log.change({ where: text })}
      />
      {(search || where) && (
        <Button icon={icons.FunnelX} onClick={() => log.change({ search: "", where: "" })}>
          All rows
        </Button>
      )}
      {ticked > 0 && (
        <Button icon={icons.SquareX} onClick={() => (log.ticked.value = new Set())}>
          Untick {count(ticked, "row")}
        </Button>
      )}
    </div>
  );
}

function Faults({ log }: { log: Log }) {
  const fault = log.progress.value?.fault;
  return (
    <>
      {log.failure.value && <Alert>{log.failure.value}</Alert>}
      {fault && <Alert>Only the rows before this place could be read. {fault}</Alert>}
    </>
  );
}

function Actions({ log }: { log: Log }) {
  const { url } = log;
  const { search, where } = log.query.value;
  const ticked = log.ticked.value.size;
  const all = search || where ? "the matching rows" : "all rows";
  const saving = (label: string, which: "chosen" | "others"): MenuItem => ({
    label,
    icon: icons.Download,
    run: () => void save(log, which),
  });
  const items = ticked
    ? [
        saving(`Download ${count(ticked, "ticked row")}`, "chosen"),
        saving(`Download ${all} but the ticked`, "others"),
      ]
    : [saving(`Download ${all}`, "chosen")];
  if (url) {
    const run = () => void copyText(linkTo(url, log.row.value), "the link");
    items.push({ label: "Copy a link to this row", icon: icons.Link, run });
  }
  return <Menu label="Save rows" icon={icons.Download} groups={[items]} />;
}

async function save(log: Log, which: "chosen" | "others"): Promise<void> {
  const request = new AbortController();
  const action = { label: "Cancel", run: () => request.abort() };
  const notice: Toast = { text: "Gathering the rows…", lasting: true, action };
  const timer = setTimeout(() => (toast.value = notice), SLOW_MS);
  try {
    const { file, notes } = await log.export(which, request.signal);
    download(file, file.name);
    toast.value = { text: [`Saved ${file.name}.`, ...notes].join("\n"), lasting: notes.length > 0 };
  } catch (error) {
    if (!request.signal.aborted) complain(error);
  } finally {
    clearTimeout(timer);
    if (toast.peek() === notice) toast.value = null;
  }
}
