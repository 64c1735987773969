import { FastForward, Play } from "lucide-preact";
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
import { chosenModel, modelState } from "./browser-model";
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
  // The ways stay while a model's name is typed below them, or its field would jump. They are
  // back when a model could not be had.
  const offering = useRef(false);
  const hasFailed = modelState.value.step === "failed";
  offering.current = !chosenModel.value || hasFailed || (offering.current && !run && !active);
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
        <Segmented
          label="Show"
          value={settings.runView.value}
          choices={{ reply: "One reply", evaluate: "Evaluate" }}
          onChange={(next) => (settings.runView.value = next)}
        />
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
        Max tokens and choose Run again, beside Run, or finish the call in its card.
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
        <Button look="outline" icon={Play} onClick={submit}>
          Send the result{several && "s"} and go on
        </Button>
      </div>
    </div>
  );
}
