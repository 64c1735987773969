// One run's reply beside its tokens, and the list of earlier runs.

import { History, Trash2 } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { count, formatNumber, formatTime } from "../../format";
import { isCutOff } from "../debug/reading";
import { Messages, RawTokens } from "../debug/ReadingView";
import { textOf } from "../state/messages";
import { question } from "../state/view";
import { Alert, Button, Cancel, Verdict, withCode } from "../ui/controls";
import { forgetRuns, runs, type Run } from "./history";
import { replyOf } from "./joining";
import { Probabilities } from "./Probabilities";
import { promptRead, restore, running, showRun, shown, stop } from "./runner";
import { describeSettings } from "./settings";

const FINISHES = {
  stop: "Finished",
  tool_calls: "Called a tool",
  length: "Reached the limit",
  content_filter: "Ended by a filter",
};
const OUTCOMES = { running: "Running", stopped: "Stopped", failed: "Failed" };
const FOLLOW_PIXELS = 120;

const isLive = (run: Run) => run.outcome === "running" && running.value && shown.value === run;

function statusOf(run: Run): string {
  if (run.outcome === "finished") return FINISHES[run.reading.finish_reason];
  // Saved on its way, by a tab that has crashed or is still at it.
  return run.outcome === "running" && !isLive(run) ? "Unfinished" : OUTCOMES[run.outcome];
}

function toneOf({ outcome, reading }: Run): string {
  if (outcome === "finished") return isCutOff(reading) ? "warning" : "good";
  return { running: "live", stopped: "warning", failed: "error" }[outcome];
}

const settingsOf = ({ sampling, options }: Run) =>
  describeSettings({ ...sampling, dialect: options.dialect, schemas: options.schemas });

export function RunView({ run }: { run: Run }) {
  const { reading, outcome, first_token_seconds: wait, tokens_per_second: speed } = run;
  const ref = useRef<HTMLDivElement>(null);
  const section = useRef<HTMLElement>(null);
  const hasTokens = reading.tokens.ids.length > 0;

  // Where the settings fill the screen, the reply would begin below it.
  useLayoutEffect(() => {
    section.current?.scrollIntoView({ block: "nearest" });
  }, [run.time, hasTokens, outcome]);

  // Each column follows its newest text, unless the user has scrolled back.
  useLayoutEffect(() => {
    if (!running.peek()) return;
    for (const area of ref.current?.querySelectorAll(".scroll") ?? []) {
      const known = Number(area.getAttribute("data-height"));
      if (known - area.scrollTop - area.clientHeight < FOLLOW_PIXELS)
        area.scrollTop = area.scrollHeight;
      area.setAttribute("data-height", String(area.scrollHeight));
    }
  }, [reading]);

  return (
    <section ref={section} class="run" aria-label="Reply">
      <div class="section-title wraps">
        <span class={`pill ${toneOf(run)}`} role="status">
          {statusOf(run)}
        </span>
        <span class="muted clipped" title="The model that answered">
          {run.model}
        </span>
        {reading.repairs.length > 0 && (
          <span class="pill warning">{count(reading.repairs.length, "repair")}</span>
        )}
        <span class="spacer" />
        <ul class="figures" aria-label="Speed">
          <li>{count(reading.tokens.ids.length, "token")}</li>
          {wait !== null && <li>first token in {wait.toFixed(2)} s</li>}
          {speed !== null && <li>{speed.toFixed(1)} tokens/s</li>}
        </ul>
      </div>
      {isLive(run) && <PromptRead />}
      {run.failure && <Alert>{withCode(run.failure)}</Alert>}
      {run.notes?.map((note) => (
        <Verdict key={note} tone="note">
          {note}
        </Verdict>
      ))}
      {hasTokens && (
        <div key={run.time} ref={ref} class="run-columns">
          <div class="scroll" role="region" aria-label="Reply messages" tabIndex={0}>
            <Messages
              {...reading}
              complete={outcome !== "running"}
              cut={!isLive(run) && replyOf(run).at(-1)?.cut}
            />
          </div>
          <div class="box">
            <RawTokens reading={reading} view="tokens" />
          </div>
        </div>
      )}
      {run.probabilities && <Probabilities key={run.time} run={run} pieces={run.probabilities} />}
    </section>
  );
}

function PromptRead() {
  if (!promptRead.value) return null;
  const { done, total } = promptRead.value;
  return (
    <div class="row status">
      <progress aria-label="Reading the prompt" value={done} max={total} />
      <span class="number">
        Read {formatNumber(done)} of the prompt's {count(total, "token")}
      </span>
      <Cancel onClick={stop} />
    </div>
  );
}

function askToForget(): void {
  const all = runs.value;
  question.value = {
    title: `Delete ${count(all.length, "run")}?`,
    text: "This cannot be undone. The replies stay in their conversations.",
    action: "Delete the runs",
    run: () => forgetRuns(all),
  };
}

export function EarlierRuns() {
  if (!runs.value.length) return null;
  return (
    <section aria-labelledby="runs-title">
      <div class="section-title">
        <h3 id="runs-title">Runs</h3>
        <span class="spacer" />
        <Button icon={Trash2} label="Delete all runs" onClick={askToForget} />
      </div>
      <ul class="box list">
        {runs.value.map((run) => (
          <EarlierRun key={run.time} run={run} />
        ))}
      </ul>
    </section>
  );
}

function EarlierRun({ run }: { run: Run }) {
  const last = run.reading.messages.at(-1);
  return (
    <li class="row">
      <button
        type="button"
        aria-current={shown.value?.time === run.time}
        disabled={running.value}
        onClick={() => void showRun(run)}
      >
        <span class="clipped">
          <b>{statusOf(run)}</b> {last?.recipient} {last && textOf(last).slice(0, 200)}
        </span>
        <span class="clipped muted">
          {formatTime(run.time)} · {run.model} · {count(run.prompt.length, "message")} ·{" "}
          {settingsOf(run)}
        </span>
      </button>
      <Button
        icon={History}
        label="Restore this run's prompt and settings"
        disabled={running.value}
        onClick={() => restore(run)}
      />
    </li>
  );
}
