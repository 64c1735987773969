import { computed, useSignal } from "@preact/signals";
import { ArrowLeftToLine, ScanText } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { count } from "../../format";
import type { ParsedText } from "../../runtime/messages";
import { Doc } from "../state/documents";
import { toMessage, type Message } from "../state/draft";
import { draftOfRead } from "../state/files";
import { python, useQuery } from "../state/python";
import { announce, cards, draft, edit, insertCards, open, options } from "../state/store";
import { revealCard, showsConversation } from "../state/view";
import { Alert, Button, Empty, Segmented, Select, Verdict } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { Code } from "../ui/manual";
import type { TokenView } from "../ui/TokenFlow";
import { Messages, RawTokens } from "./ReadingView";
import { Replay } from "./Replay";
import { Unwrapping } from "./Unwrapping";

const MAX_FAULTS_SHOWN = 50;
const ENDINGS = {
  stop: "complete",
  tool_calls: "waits for a tool",
  length: "ends mid-turn",
  content_filter: "ended by a filter",
};

const output = computed(() => draft.value.output);
// As text, so that an edit of any other message does not parse again.
const declarations = computed(() => {
  const declaring = cards.value.filter(({ role }) => role === "system" || role === "developer");
  return JSON.stringify(declaring.map(toMessage));
});
const asPasted = computed(() => draft.value.output_as_pasted);

const request = (choice: number) => ({
  text: output.value,
  declarations: JSON.parse(declarations.value) as Message[],
  as_pasted: asPasted.value,
  choice,
});

export function ParsePane() {
  const choice = useSignal(0);
  const { value, failure, pending } = useQuery(
    () => (output.value ? { ...request(choice.value), options: options.value } : null),
    (params) => python.call("reading.parse", params),
  );
  const parsed = failure ? undefined : value;
  const readAsText = (
    <Button look="outline" onClick={() => edit({ output_as_pasted: true })}>
      Read it as it stands
    </Button>
  );
  return (
    <div class="scroll page">
      <div class="field source">
        <span>Model output, a server's reply, a prompt from a log, or token ids</span>
        <TextBox
          code
          label="Model output"
          placeholder="<|channel|>final<|message|>Hello!<|return|>"
          value={output.value}
          onChange={(text) => edit({ output: text }, "output")}
        />
      </div>
      <Unwrapping
        wrapped={parsed}
        on={!asPasted.value}
        onChange={(on) => edit({ output_as_pasted: !on })}
      />
      {failure && <Alert action={asPasted.value ? undefined : readAsText}>{failure.message}</Alert>}
      {parsed && parsed.labels.length > 1 && (
        <Select
          label="Which output"
          value={String(parsed.choice)}
          choices={Object.fromEntries(parsed.labels.entries())}
          onChange={(next) => (choice.value = Number(next))}
        />
      )}
      {parsed && (
        <div class="result" aria-busy={pending}>
          <Result parsed={parsed} pending={pending} />
        </div>
      )}
      {!output.value && (
        <Empty icon={ScanText} title="Paste what the model wrote">
          It comes back as messages. Whatever is malformed is repaired, marked and explained.
        </Empty>
      )}
    </div>
  );
}

function Result({ parsed, pending }: { parsed: ParsedText; pending: boolean }) {
  const view = useSignal<TokenView>("text");
  /** How many tokens the replay has fed, or null for the whole result. */
  const position = useSignal<number | null>(null);
  useLayoutEffect(() => void (position.value = null), [parsed]);
  const latest = useRef(parsed);
  latest.current = parsed;
  const replayed = useQuery(
    () =>
      position.value === null
        ? null
        : { ...request(latest.current.choice), position: position.value },
    (params) => python.call("reading.replay", params),
  ).value;

  const { messages, repairs, faults, tokens, prompt } = parsed;
  const wrong = faults.filter(({ severity }) => severity === "error").length;
  const unchecked = faults.length - wrong + parsed.unchecked_calls;
  const cut = !prompt && !parsed.closed;
  const moment = position.value === null ? undefined : replayed;
  const soFar = moment && repairs.filter(({ place }) => place[0] < moment.position);

  function use(): void {
    if (prompt) {
      const { output, output_as_pasted } = draft.value;
      open(new Doc({ ...draftOfRead(prompt.draft), output, output_as_pasted }).keep());
      showsConversation.value = true;
      announce("Opened the prompt as a new conversation.");
    } else {
      const added = messages.map((message, at) => ({
        ...toMessage(message),
        cut: (cut && at === messages.length - 1) || undefined,
      }));
      revealCard(insertCards(added).at(-1)?.id);
    }
  }

  return (
    <>
      <div class="section-title">
        <h3>Stream</h3>
        <span class="muted">{count(tokens.ids.length, "token")}</span>
        <span class="spacer" />
        <Segmented
          label="Show the stream as"
          value={view.value}
          choices={{ text: "Text", tokens: "Tokens", ids: "IDs" }}
          onChange={(next) => (view.value = next)}
        />
      </div>
      <div class="box">
        <RawTokens reading={parsed} view={view.value} position={position.value ?? undefined} />
        <Replay length={tokens.ids.length} position={position} moment={moment} />
      </div>
      <div class="section-title">
        <h3>Messages</h3>
        {wrong > 0 && <span class="pill error">{count(wrong, "fault")}</span>}
        {unchecked > 0 && (
          <span class="pill warning">{count(unchecked, "message")} not checked</span>
        )}
        {repairs.length > 0 && <span class="pill warning">{count(repairs.length, "repair")}</span>}
        {!repairs.length && !wrong && !unchecked && !cut && (
          <span class="pill good">well formed</span>
        )}
        <span class="muted spare">{prompt ? "a whole prompt" : ENDINGS[parsed.finish_reason]}</span>
        <span class="spacer" />
        <Button
          look="outline"
          icon={ArrowLeftToLine}
          disabled={pending || !messages.length}
          onClick={use}
        >
          {prompt ? "Use as the conversation" : "Add to the conversation"}
        </Button>
      </div>
      {wrong + unchecked > 0 && (
        <Verdict tone="warning">
          <ul aria-label="Faults" tabIndex={0}>
            {faults.slice(0, MAX_FAULTS_SHOWN).map(({ code, message, message_index }, at) => (
              <li key={at}>
                {message_index !== null && `Message ${message_index + 1}: `}
                {message} <Code code={code} />
              </li>
            ))}
            {parsed.unchecked_calls > 0 && (
              <li>The conversation declares no tools, so only the JSON of calls is checked.</li>
            )}
          </ul>
        </Verdict>
      )}
      {prompt && prompt.differences.length > 0 && (
        <Verdict tone="warning">
          <b>As a conversation, it does not render to quite these tokens</b>
          <ul aria-label="What would differ" tabIndex={0}>
            {prompt.differences.map((difference) => (
              <li key={difference}>{difference}</li>
            ))}
          </ul>
        </Verdict>
      )}
      <Messages
        messages={moment?.messages ?? messages}
        repairs={soFar ?? repairs}
        complete={!moment}
        cut={cut && !moment}
      />
    </>
  );
}
