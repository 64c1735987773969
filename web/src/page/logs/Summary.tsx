import { useState } from "preact/hooks";
import { count, formatNumber } from "../../format";
import type { SummaryBar } from "../../runtime/messages";
import { DIALECTS, SCHEMAS } from "../prompt/PromptPane";
import { describeFault, readNumber } from "../state/numbers";
import { CONTEXT_LENGTHS } from "../state/prompt";
import { useQuery } from "../state/python";
import { complain } from "../state/view";
import { Alert, Button, Select, SettledInput } from "../ui/controls";
import type { Log } from "./log";

/** See `summary` in harmony/browser/page/logs.py. */
type OnFilter = (where: string) => void;

const BARS_SHOWN = 12;
const MAX_BARS = 500;

export function Summary({ log, onFilter }: { log: Log; onFilter: OnFilter }) {
  const { value, failure } = useQuery(
    () => log.progress.value,
    async ({ is_done }) => ({ is_done, ...(await log.ask("summary", {})) }),
  );
  if (failure) return <Alert>{failure.message}</Alert>;
  if (!value) return null;
  const { rows, rows_with_faults, turns, length, context_length, is_done } = value;
  const { dialect, schemas } = log.source.value;

  function setLimit(text: string): void {
    const limit = readNumber(text, CONTEXT_LENGTHS);
    if (limit === undefined) complain(describeFault("The context length", text, CONTEXT_LENGTHS));
    else if (limit !== context_length) log.measureWith({ context_length: limit });
  }

  const spread = Object.entries(length).map(([name, size]) => `${name} ${formatNumber(size)}`);
  return (
    <div class="scroll log-summary" role="group" aria-label="Summary" aria-busy={!is_done}>
      <div class="row wraps">
        <p>
          <b>
            {!is_done && "The first "}
            {count(rows, "row")}, {formatNumber(rows_with_faults)} with faults,{" "}
            {count(turns, "turn")}.
          </b>{" "}
          <span class="muted">Tokens in a row: {spread.join(", ")}.</span>
        </p>
        <span class="spacer" />
        <label class="row muted">
          Dialect
          <Select
            label="Dialect of the rows"
            value={dialect}
            choices={DIALECTS}
            onChange={(next) => log.measureWith({ dialect: next })}
          />
        </label>
        <label class="row muted">
          Schemas
          <Select
            label="Schemas of the rows"
            value={schemas}
            choices={SCHEMAS}
            onChange={(next) => log.measureWith({ schemas: next })}
          />
        </label>
        <label class="row muted">
          Context limit
          <SettledInput value={formatNumber(context_length)} onChange={setLimit} />
        </label>
      </div>
      <div class="plots">
        <Plot
          title="Rows by length"
          bars={value.lengths}
          limit={context_length}
          {...{ onFilter }}
        />
        <Plot title="Tokens by channel" bars={value.channels} {...{ onFilter }} />
        <Plot title="Tokens by tool" bars={value.tools} {...{ onFilter }} />
        <Plot title="Rows by fault" bars={value.faults} {...{ onFilter }} />
      </div>
    </div>
  );
}

/** With a `limit`, a line parts the bars within it from the bad ones. */
function Plot(props: { title: string; bars: SummaryBar[]; limit?: number; onFilter: OnFilter }) {
  const { title, bars, limit, onFilter } = props;
  const [most, setMost] = useState(limit ? MAX_BARS : BARS_SHOWN);
  const largest = bars.reduce((high, bar) => Math.max(high, bar.value), 1);
  const draw = ({ name, value, where, is_bad, calls }: SummaryBar) => (
    <button
      key={name}
      type="button"
      title={`Show the rows: ${where}`}
      onClick={() => onFilter(where)}
    >
      <span class="clipped">
        {name}
        {calls !== undefined && <span class="muted"> {count(calls, "call")}</span>}
      </span>{" "}
      <span class="number">{formatNumber(value)}</span>
      <i data-bad={is_bad || undefined} style={{ width: `${(100 * value) / largest}%` }} />
    </button>
  );
  const shown = bars.slice(0, most);
  return (
    <div class="plot" role="group" aria-label={title}>
      <h3>{title}</h3>
      {shown.filter((bar) => !limit || !bar.is_bad).map(draw)}
      {limit && <p class="limit">The context holds {formatNumber(limit)}</p>}
      {limit && shown.filter((bar) => bar.is_bad).map(draw)}
      {!bars.length && <p class="muted">None.</p>}
      {bars.length > most && (
        <Button onClick={() => setMost(most + MAX_BARS)}>
          {formatNumber(bars.length - most)} more
        </Button>
      )}
    </div>
  );
}
