// An evaluation's pass rates, and its replies side by side.

import { useSignal } from "@preact/signals";
import { Check, ChevronLeft, ChevronRight, Download, History, X } from "lucide-preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { count, formatNumber, formatTime } from "../../format";
import type { MarkedCard } from "../../runtime/messages";
import { HeaderFields } from "../debug/ReadingView";
import { describeSettings } from "../run/settings";
import { python, useQuery } from "../state/python";
import { Alert, Button, Checkbox, Verdict } from "../ui/controls";
import {
  downloadResults,
  earlierEvaluation,
  isEvaluating,
  madeWith,
  swapWithEarlier,
} from "./evaluation";
import type { Evaluation, Rate, Result } from "./evaluation";

const RUNS_SIDE_BY_SIDE = 3;
const FRESH_MS = 2000;
const MAX_CHECKS_SHOWN = 12;
const MAX_CHANGES_SHOWN = 200;
const VERDICTS = {
  better: ["good", "Better"],
  worse: ["error", "Worse"],
  unclear: ["live", "No clear difference"],
};
const ENDINGS: Record<string, string> = {
  length: "Reached the token limit",
  unusable: "Wrote no usable reply",
  max_steps: "Reached the step limit",
  tool_calls: "Ended at a call with no answer",
};

const percent = (share: number) => `${Math.round(100 * share)}%`;

export function Results({ evaluation }: { evaluation: Evaluation }) {
  const { results, total, model, source, sampling, file, notes } = evaluation;
  const isLive = isEvaluating.value;
  const section = useRef<HTMLElement>(null);
  // The form fills the screen, so new results would begin below it.
  useLayoutEffect(() => {
    if (Date.now() - evaluation.time < FRESH_MS || isLive) section.current?.scrollIntoView();
  }, []);
  return (
    <section ref={section} class="results" aria-label="Results">
      <div class="section-title">
        <h3>Results</h3>
        <span class="status" role="status">
          {formatNumber(results.length)} of {count(total, "run")}
        </span>
        <span class="spacer" />
        {earlierEvaluation.value && !isLive && (
          <Button icon={History} onClick={swapWithEarlier}>
            Those of {formatTime(earlierEvaluation.value.time)}
          </Button>
        )}
        <Button
          icon={Download}
          label="Download the results"
          onClick={() => downloadResults(evaluation)}
        />
      </div>
      <p class="status">
        {[model, source, describeSettings(sampling ?? {}), file, formatTime(evaluation.time)]
          .filter(Boolean)
          .join(" · ")}
      </p>
      {isLive && <progress aria-label="Runs" value={results.length} max={total} />}
      {evaluation.made_with && evaluation.made_with !== madeWith.value && (
        <Verdict tone="warning">
          The conversation or its settings have changed since these runs.
        </Verdict>
      )}
      {notes.length > 0 && (
        <Verdict tone="warning">
          <ul tabIndex={0}>
            {notes.map((note) => (
              <li key={note}>{note}</li>
            ))}
          </ul>
        </Verdict>
      )}
      <Rates totals={evaluation.totals} />
      <Replies evaluation={evaluation} />
    </section>
  );
}

function Rates({ totals }: Pick<Evaluation, "totals">) {
  const checks = [...new Set(totals.flatMap(([, { checks }]) => Object.keys(checks)))];
  type Totals = (typeof totals)[number][1];
  const row = (title: string, cell: (of: Totals) => preact.ComponentChildren, code = false) => (
    <tr key={title}>
      <th scope="row">{code ? <code>{title}</code> : title}</th>
      {totals.map(([name, of]) => (
        <td key={name}>{(of.runs > 0 || Boolean(of.errors)) && cell(of)}</td>
      ))}
    </tr>
  );
  function overall(of: Totals) {
    const [tone, verdict] = of.against_first ? VERDICTS[of.against_first] : [];
    return (
      <>
        <RateBar rate={of} />
        {verdict && <span class={`pill ${tone ?? ""}`}>{verdict}</span>}
      </>
    );
  }
  const repairs = (of: Totals) =>
    Object.entries(of.repairs)
      .map(([code, times]) => `${code} × ${times}`)
      .join(", ") || "none";
  return (
    <div class="box rates" role="region" aria-label="Pass rates" tabIndex={0}>
      <table>
        <thead>
          <tr>
            <td class="status">{checks.length > 0 && "With 95% intervals"}</td>
            {totals.map(([name]) => (
              <th key={name} scope="col">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {checks.length > 0 && row("Passed", overall)}
          {checks
            .slice(0, checks.length > 1 ? MAX_CHECKS_SHOWN : 0)
            .map((name) =>
              row(name, (of) => of.checks[name] && <RateBar rate={of.checks[name]} />, true),
            )}
          {totals.some(([, { errors }]) => errors) &&
            row("Server errors, not counted", (of) => of.errors)}
          {row("Tokens a run", (of) => of.mean_tokens)}
          {row("Seconds a run", (of) => of.mean_seconds.toFixed(2))}
          {row("Repairs", repairs)}
        </tbody>
      </table>
    </div>
  );
}

function RateBar({ rate: { passed, runs, rate, interval } }: { rate: Rate }) {
  const [low, high] = interval;
  return (
    <div class="rate">
      <span>
        {formatNumber(passed)} of {formatNumber(runs)}{" "}
        <span class="muted number">
          ({percent(low)} to {percent(high)})
        </span>
      </span>
      <span class="interval" aria-hidden>
        <i style={{ left: percent(low), right: percent(1 - high) }} />
        <b style={{ left: percent(rate) }} />
      </span>
    </div>
  );
}

/** Variants stand side by side; where there is only one, its runs do. */
function groupsOf({ results, totals }: Evaluation): Result[][] {
  const order = totals.map(([name]) => name);
  const each = order.length > 1 ? 1 : RUNS_SIDE_BY_SIDE;
  const sorted = results.toSorted(
    (a, b) => a.row - b.row || a.run - b.run || order.indexOf(a.variant) - order.indexOf(b.variant),
  );
  return [...Map.groupBy(sorted, ({ row, run }) => `${row} ${Math.floor(run / each)}`).values()];
}

interface ChangedRowsProps extends Pick<Evaluation, "totals"> {
  onPick: (row: number, run: number) => void;
}

/** For each variant, the rows on which it did better or worse than the first. */
function ChangedRows({ totals, onPick }: ChangedRowsProps) {
  const lists = totals.flatMap(([name, { gained = [], lost = [] }]) => [
    { title: `Better with ${name}`, rows: gained },
    { title: `Worse with ${name}`, rows: lost },
  ]);
  return (
    <>
      {lists
        .filter(({ rows }) => rows.length > 0)
        .map(({ title, rows }) => (
          <div key={title} class="changed-rows" role="group" aria-label={title}>
            <span class="status">
              {title}: {count(rows.length, "row")}
            </span>
            {rows.slice(0, MAX_CHANGES_SHOWN).map(({ row, label, run }) => (
              <Button key={row} onClick={() => onPick(row, run)}>
                {label || "This conversation"}
              </Button>
            ))}
            {rows.length > MAX_CHANGES_SHOWN && <span class="status">and more</span>}
          </div>
        ))}
    </>
  );
}

function Replies({ evaluation }: { evaluation: Evaluation }) {
  const [wanted, setWanted] = useState(0);
  const [onlyFailures, setOnlyFailures] = useState(false);
  const all = useMemo(() => groupsOf(evaluation), [evaluation]);
  const groups = onlyFailures ? all.filter((group) => group.some(({ passed }) => !passed)) : all;
  const at = Math.min(wanted, groups.length - 1);
  const group = groups[at];
  const step = (by: number) => ({
    repeats: true,
    "aria-disabled": !groups[at + by],
    onClick: () => groups[at + by] && setWanted(at + by),
  });
  function show(row: number, run: number) {
    setOnlyFailures(false);
    setWanted(all.findIndex(([first]) => first?.row === row && first.run === run));
  }
  return (
    <>
      <ChangedRows totals={evaluation.totals} onPick={show} />
      <div class="section-title">
        <h3>Side by side</h3>
        <span class="status clipped">{group?.[0]?.label}</span>
        <span class="spacer" />
        <Checkbox label="Only failures" checked={onlyFailures} onChange={setOnlyFailures} />
        <span class="row">
          <Button icon={ChevronLeft} label="Earlier replies" {...step(-1)} />
          <span class="status number">
            {at + 1} of {formatNumber(groups.length)}
          </span>
          <Button icon={ChevronRight} label="Later replies" {...step(1)} />
        </span>
      </div>
      {group ? <Columns group={group} /> : <p class="status">No run has failed.</p>}
    </>
  );
}

function Columns({ group }: { group: Result[] }) {
  const asked = useSignal(group);
  useLayoutEffect(() => void (asked.value = group), [group.map(({ key }) => key).join()]);
  const { value, failure } = useQuery(
    () => asked.value,
    async (results) => ({
      results,
      replies: await python.call("workbench.side_by_side", { results }),
    }),
  );
  if (failure) return <Alert>{failure.message}</Alert>;
  return (
    <div class="columns" role="region" aria-label="Replies side by side" tabIndex={0}>
      {value?.results.map((result, at) => (
        <Column key={result.variant + result.key} result={result} reply={value.replies[at] ?? []} />
      ))}
    </div>
  );
}

function Column({ result, reply }: { result: Result; reply: MarkedCard[] }) {
  const title = `${result.variant}, run ${result.run + 1}`;
  const checks = Object.entries(result.checks);
  const ending = result.error ?? ENDINGS[result.finish_reason];
  return (
    <div role="group" aria-label={title}>
      <h4 class="clipped">{title}</h4>
      <ul class="figures">
        <li>{count(result.tokens, "token")}</li>
        <li>{result.seconds.toFixed(2)} s</li>
        <li title={result.repairs.join(", ")}>{count(result.repairs.length, "repair")}</li>
        {typeof result.taken === "string" && <li>Its answer: {result.taken}</li>}
      </ul>
      <ul class="outcomes">
        {checks.map(([name, fault]) => (
          <li key={name}>
            {fault ? (
              <X size={14} class="error" role="img" aria-label="Failed" />
            ) : (
              <Check size={14} class="good" role="img" aria-label="Passed" />
            )}
            <span>
              <code>{name}</code> {fault !== result.error && fault}
            </span>
          </li>
        ))}
      </ul>
      {reply.map((message, at) => (
        <article key={at} class={`card ${message.kind ?? message.role}`}>
          <div class="card-header">
            <HeaderFields message={message} />
          </div>
          <div class={message.kind === "call" ? "reply-text code" : "reply-text"}>
            {message.marked.map(([text, differs]) => (differs ? <mark>{text}</mark> : text))}
          </div>
        </article>
      ))}
      {ending && <p class="status warning">{ending}</p>}
    </div>
  );
}
