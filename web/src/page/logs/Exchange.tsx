// One request of the worker's log: its prompt, the model's raw output and the reply, side by side.

import { useSignal } from "@preact/signals";
import { FlaskConical, GitCompareArrows, MessagesSquare, X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { count, formatNumber } from "../../format";
import type { Exchange, ShownBreak, ShownTurn } from "../../runtime/messages";
import { Diff } from "../debug/ComparePane";
import { Messages, RawTokens, Repairs } from "../debug/ReadingView";
import { Doc } from "../state/documents";
import { draftOfRead, optionsToOpenWith } from "../state/files";
import { useQuery } from "../state/python";
import { open } from "../state/store";
import { complain, inspectedRow, showPane, type Pane } from "../state/view";
import { Alert, Button, Segmented, Verdict } from "../ui/controls";
import { CodeEditor } from "../ui/editors";
import { addToEvaluation } from "../workbench/opening";
import type { Log } from "./log";

const FAR_DOWN = 1e9;
const STAGES: Record<string, string> = {
  queue: "in the queue",
  prompt: "on the prompt",
  writing: "writing",
};

export function ExchangeView({ log }: { log: Log }) {
  const { value, failure } = useQuery(
    () => inspectedRow.value,
    async (row) => ({ row, ...(await log.ask("exchange", { row })) }),
  );
  const shown = failure ? undefined : value;
  return (
    <section class="exchange" aria-label="Request">
      <div class="toolbar wraps">
        {shown && <Heading {...shown} />}
        <span class="spacer" />
        {shown && <Actions log={log} row={shown.row} />}
        <Button
          icon={X}
          label="Back to the conversation"
          onClick={() => (inspectedRow.value = null)}
        />
      </div>
      {failure && <Alert>{failure.message}</Alert>}
      {shown?.failure && <Alert>{shown.failure}</Alert>}
      {shown?.prefix_break && (
        <WhySlow {...shown.prefix_break} onCompare={() => openRequest(log, shown.row, "compare")} />
      )}
      {shown && <Columns key={shown.row} {...shown} />}
    </section>
  );
}

function Heading({
  row,
  id,
  route,
  times,
  prompt_tokens,
  cached_tokens,
}: Exchange & { row: number }) {
  return (
    <>
      <h2 title={id}>Row {formatNumber(row + 1)}</h2>
      <ul class="figures">
        <li>{route}</li>
        {prompt_tokens !== null && (
          <li>
            {count(prompt_tokens, "prompt token")}
            {cached_tokens ? `, ${formatNumber(cached_tokens)} cached` : ""}
          </li>
        )}
        {Object.entries(times).map(([stage, seconds]) => (
          <li key={stage}>
            {seconds.toFixed(2)} s {STAGES[stage]}
          </li>
        ))}
      </ul>
    </>
  );
}

const askFor = (log: Log, row: number) => log.ask("request", { row, options: optionsToOpenWith() });

function openRequest(log: Log, row: number, pane: Pane): void {
  askFor(log, row).then(({ draft }) => {
    open(new Doc(draftOfRead(draft), `${log.file.name}, row ${row + 1}`));
    showPane(pane);
  }, complain);
}

function Actions({ log, row }: { log: Log; row: number }) {
  const add = () => askFor(log, row).then((opened) => addToEvaluation(opened.case, opened.draft));
  return (
    <>
      <Button look="outline" icon={MessagesSquare} onClick={() => openRequest(log, row, "prompt")}>
        Edit and run
      </Button>
      <Button look="outline" icon={FlaskConical} onClick={() => void add().catch(complain)}>
        Add to an evaluation
      </Button>
    </>
  );
}

function WhySlow(props: ShownBreak & { onCompare: () => void }) {
  const { previous, shared, read_again, is_old_reasoning, place } = props;
  return (
    <Verdict tone={is_old_reasoning ? "note" : "warning"}>
      <div class="row wraps">
        <p>
          <b>{count(read_again, "token")} had to be read again.</b> This prompt shares only its
          first {formatNumber(shared)} with row {formatNumber(previous + 1)} and its reply.
          {is_old_reasoning && " That is Harmony's own rule: a finished turn loses its reasoning."}
        </p>
        <Button look="outline" icon={GitCompareArrows} onClick={props.onCompare}>
          Compare them
        </Button>
      </div>
      {!is_old_reasoning && <Diff {...place} names={{ ours: "now", theirs: "before" }} />}
    </Verdict>
  );
}

function Columns({ prompt, prompt_text, turns, request, response }: Exchange) {
  const hasMessages = turns.some(({ messages }) => messages.length);
  const hasPrompt = Boolean(prompt ?? prompt_text);
  const ref = useRef<HTMLDivElement>(null);
  // What is new in an agent's prompt is at its end. Its blocks take their heights as they are drawn.
  useLayoutEffect(() => {
    const toEnd = () => ref.current?.querySelector(".raw")?.scrollTo(0, FAR_DOWN);
    toEnd();
    const timers = [50, 200].map((delay) => setTimeout(toEnd, delay));
    return () => timers.forEach(clearTimeout);
  }, []);

  return (
    <div ref={ref} class="sides">
      <Side
        title={hasPrompt ? "The model read" : "The client sent"}
        plain="Prompt"
        json={request}
        hasPlain={hasPrompt}
      >
        {prompt ? (
          <RawTokens
            label="Prompt of the request"
            reading={{ tokens: prompt, repairs: [] }}
            view="text"
          />
        ) : (
          <pre
            class="scroll raw code"
            role="region"
            aria-label="Prompt of the request"
            tabIndex={0}
          >
            {prompt_text}
          </pre>
        )}
      </Side>
      <Side title="The model wrote">
        <div class="scroll" role="region" aria-label="Raw output" tabIndex={0}>
          {turns.map((turn, at) => (
            <Tries key={at} {...turn} choice={turns.length > 1 ? `Choice ${at + 1}. ` : ""} />
          ))}
          {!turns.length && <p class="status">Nothing: the model was not run.</p>}
        </div>
      </Side>
      <Side title="The client got" plain="Messages" json={response} hasPlain={hasMessages}>
        <div class="scroll" role="region" aria-label="Reply to the client" tabIndex={0}>
          {turns.map(({ messages, warnings }, at) => (
            <div key={at}>
              <Messages messages={messages} repairs={[]} complete={false} />
              {warnings.map((warning) => (
                <p key={warning} class="status warning">
                  {warning}
                </p>
              ))}
            </div>
          ))}
          {!hasMessages && <p class="status">No message.</p>}
        </div>
      </Side>
    </div>
  );
}

interface SideProps {
  title: string;
  /** The name of the usual view, beside which a switch offers `json`. */
  plain?: string;
  hasPlain?: boolean;
  json?: string | null;
  children: ComponentChildren;
}

function Side({ title, plain = "", hasPlain = true, json, children }: SideProps) {
  const view = useSignal<"plain" | "json">(hasPlain || !json ? "plain" : "json");
  return (
    <div role="group" aria-label={title}>
      <div class="section-title">
        <h3>{title}</h3>
        <span class="spacer" />
        {json && hasPlain && (
          <Segmented
            label={`Show what ${title.toLowerCase()} as`}
            value={view.value}
            choices={{ plain, json: plain === "Prompt" ? "Request" : "JSON" }}
            onChange={(next) => (view.value = next)}
          />
        )}
      </div>
      {view.value === "json" ? (
        <CodeEditor label={`${title}, as JSON`} language="json" value={json ?? ""} />
      ) : (
        children
      )}
    </div>
  );
}

function Tries({ tries, choice }: ShownTurn & { choice: string }) {
  return tries.map((attempt, at) => (
    <div key={at} class="try">
      {(choice || tries.length > 1) && (
        <h4 class="status">
          {choice}Try {at + 1}
          {at + 1 < tries.length && ", which was sampled again"}
        </h4>
      )}
      <RawTokens label={`${choice}Try ${at + 1}`} reading={attempt} view="text" />
      <Repairs repairs={attempt.repairs.length ? attempt.repairs : undefined} />
    </div>
  ));
}
