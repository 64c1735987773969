import { FastForward, FlaskConical, Play, RotateCcw, Square } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import type { Card } from "../state/draft";
import { textOf } from "../state/messages";
import { waitingCalls } from "../state/outline";
import { current, editCard } from "../state/store";
import { Alert, Button, Checkbox, Empty, Field, Input, Segmented, Verdict } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { Answers, answersItself, canRunToEnd, revealAnswers } from "../workbench/Answers";
import { Evaluate } from "../workbench/Evaluate";
import { activity } from "../workbench/sandbox";
import { runToEnd } from "../workbench/steps";
import { BrowserSettings } from "./Browser";
import { chosenModel } from "./browser-model";
import { loadRuns } from "./history";
import * as runner from "./runner";
import { EarlierRuns, RunView } from "./RunView";
import { ServerSettings } from "./Server";
import * as settings from "./settings";
import { Ways } from "./Ways";

const { backend } = settings;
const USUAL_SETTINGS = 6;

export function RunPane() {
  useEffect(() => void loadRuns(), []);
  const [run, active] = [runner.shown.value, runner.active.value];
  // The ways stay while a model's name is typed below them, or its field would jump.
  const offering = useRef(false);
  offering.current = !chosenModel.value || (offering.current && !run && !active);
  const isFirst = backend.value === "browser" && offering.current;
  const refusal = runner.refusal.value && <Alert>{runner.refusal.value}</Alert>;
  const calls = waitingCalls.value.map(({ call }) => call);
  const evaluates = settings.runView.value === "evaluate";
  const busy = [runner.progress.value, activity.value].filter(Boolean).join(" ");
  return (
    <>
      <div class="toolbar wraps">
        <Segmented
          label="Run on"
          value={backend.value}
          choices={{ browser: "In this browser", worker: "On a server" }}
          onChange={(next) => (backend.value = next)}
        />
        <span class="spacer" />
        {canRunToEnd.value && !active && !evaluates && (
          <Button
            look="outline"
            icon={FastForward}
            title="Run the model and its tools in turn, until it answers"
            onClick={() => void runToEnd()}
          >
            Run to the end
          </Button>
        )}
        {runner.canRunAgain.value && !active && !evaluates && (
          <Button
            look="outline"
            icon={RotateCcw}
            title="Ask for another reply. The last one is set aside."
            onClick={() => void runner.runAgain()}
          >
            Run again
          </Button>
        )}
        <Button
          icon={FlaskConical}
          title="Run it many times and in variants, and check the replies"
          aria-pressed={evaluates}
          onClick={() => (settings.runView.value = evaluates ? "reply" : "evaluate")}
        >
          Evaluate
        </Button>
      </div>
      <div class="scroll page">
        {isFirst && !evaluates && refusal}
        {isFirst && <Ways />}
        <div key="settings" class="box backend">
          {backend.value === "browser" ? <BrowserSettings /> : <ServerSettings />}
          <SamplingSettings />
        </div>
        <Answers />
        {!isFirst && !evaluates && refusal}
        {active && active.doc !== current.value && (
          <Verdict tone="note">
            This run belongs to “{active.doc.title.value}”, and its reply will go there.
          </Verdict>
        )}
        {evaluates ? (
          <Evaluate />
        ) : (
          <>
            {busy && <Verdict tone={active ? "note" : "warning"}>{busy}</Verdict>}
            {run && <RunView run={run} />}
            {calls.length > 0 && !active && <ToolResults key={calls[0]?.id} calls={calls} />}
            {!run && !active && !calls.length && !refusal && !isFirst && (
              <Empty icon={Play} title="Press Run, or Ctrl+Enter">
                The reply streams in here and then joins the conversation.
              </Empty>
            )}
            <EarlierRuns />
          </>
        )}
      </div>
    </>
  );
}

export function RunButton() {
  const busy = runner.running.value;
  return (
    <Button
      look="primary"
      icon={busy ? Square : Play}
      title={busy ? "Stop the model" : "Run the prompt (Ctrl+Enter)"}
      onClick={() => (busy ? runner.stop() : void runner.run())}
    >
      {busy ? "Stop" : "Run"}
    </Button>
  );
}

function SamplingSettings() {
  settings.useSamplingRanges();
  const [texts, faults] = [settings.samplingText.value, settings.samplingFaults.value];
  // Until Python has named the settings, those that have a value stand in.
  const names = Object.keys(settings.samplingRanges.value ?? texts);
  const [usual, rare] = [names.slice(0, USUAL_SETTINGS), names.slice(USUAL_SETTINGS)];
  const field = (name: string) => (
    <Field key={name} label={settings.labelOf(name)}>
      <Input
        placeholder="auto"
        title={settings.samplingRanges.value?.[name]?.about}
        aria-invalid={name in faults}
        value={texts[name] ?? null}
        onChange={(text) => settings.setSampling(name, text ?? "")}
      />
    </Field>
  );
  const inUse = rare
    .filter((name) => texts[name])
    .map((name) => `${settings.labelOf(name)} ${texts[name]}`);
  return (
    <>
      <div class="sampling" role="group" aria-label="Sampling">
        {usual.map(field)}
      </div>
      <Checkbox
        label="Show token probabilities"
        checked={settings.probabilities.value}
        onChange={(on) => (settings.probabilities.value = on)}
      />
      {rare.length > 0 && (
        <details>
          <summary class="status">
            More settings{inUse.length > 0 && `: ${inUse.join(", ")}`}
          </summary>
          <div class="sampling rare">{rare.map(field)}</div>
        </details>
      )}
      {Object.values(faults).map(
        (fault) => fault !== runner.refusal.value && <Alert key={fault}>{fault}</Alert>,
      )}
    </>
  );
}

function ToolResults({ calls }: { calls: Card[] }) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    ref.current?.scrollIntoView({ block: "nearest" });
  }, []);
  const cut = calls.find((call) => call.cut && !call.result);
  if (cut) {
    return (
      <Verdict tone="warning">
        The call to <code>{cut.recipient}</code> was cut short, so there is nothing to answer. Raise
        Max tokens and press Run again, or finish the call in its card.
      </Verdict>
    );
  }
  const submit = () => void runner.sendResults();
  const several = calls.length > 1;
  return (
    <div
      ref={ref}
      class="box tool-result call"
      onKeyDown={(event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        submit();
      }}
    >
      <p>
        The model is waiting for{" "}
        {several ? `${calls.length} results` : <code>{calls[0]?.recipient}</code>}. Type or paste
        what the tool returns, or let it answer by itself.
      </p>
      {calls.map((call, at) => (
        <div key={call.id} class="field">
          {several && (
            <span class="clipped">
              <code>{call.recipient}</code> {textOf(call).slice(0, 200)}
            </span>
          )}
          <TextBox
            code
            label={several ? `Tool result ${at + 1}` : "Tool result"}
            value={call.result ?? ""}
            onChange={(result) => editCard(call.id, { result })}
          />
        </div>
      ))}
      <div class="row actions wraps">
        {calls.every(({ recipient, result }) => result || answersItself(recipient ?? "")) &&
        canRunToEnd.value ? (
          <Button look="outline" icon={FastForward} onClick={() => void runToEnd()}>
            Let it answer, and run to the end
          </Button>
        ) : (
          <Button look="outline" onClick={revealAnswers}>
            Let it answer by itself…
          </Button>
        )}
        <Button look="primary" icon={Play} onClick={submit}>
          Send the result{several && "s"} and go on
        </Button>
      </div>
    </div>
  );
}
