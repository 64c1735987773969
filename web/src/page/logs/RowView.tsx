// A conversation to read and not to edit. Whatever it holds is drawn as text.

import { signal } from "@preact/signals";
import type { ComponentChildren, FunctionComponent } from "preact";
import { useState } from "preact/hooks";
import { count, formatNumber } from "../../format";
import type { LossMask, NumberedRow } from "../../runtime/messages";
import type { Message, Part } from "../state/draft";
import type { Kind } from "../state/messages";
import { Alert, Button } from "../ui/controls";

type Said = Message & { kind?: Kind | null };
type TextView = FunctionComponent<{ text: string }>;

type ShownRow = Omit<NumberedRow, "row" | "messages"> & { messages?: Said[] };

const SHOWN_LENGTH = 6000;
const SHOWN_MESSAGES = 60;

/** The labels of the messages to show. With none, all are shown. */
const focus = signal<string[]>([]);

function labelsOf({ role, channel, recipient, content_type }: Message): string[] {
  const type = content_type?.replace("<|constrain|>", "").trim();
  return [role, channel, recipient && `to ${recipient}`, type].filter(
    (label) => !!label,
  ) as string[];
}

export function Focus({ messages }: { messages: Message[] }) {
  const chosen = focus.value;
  const labels = [...new Set([...messages.flatMap(labelsOf).slice(0, 5000), ...chosen])];
  const toggle = (label: string) =>
    (focus.value = chosen.includes(label) ? chosen.filter((l) => l !== label) : [...chosen, label]);
  return (
    <div class="focus" role="group" aria-label="Show only">
      <span class="muted">Show only</span>
      {labels.map((label) => (
        <button
          key={label}
          type="button"
          class="pill"
          aria-pressed={chosen.includes(label)}
          onClick={() => toggle(label)}
        >
          {label}
        </button>
      ))}
    </div>
  );
}

/** `Text` draws what people and the model say; without it, that is plain text. */
export function RowView(props: ShownRow & { Text?: TextView }) {
  const { metadata, messages, masks, source, failure, Text } = props;
  return (
    <>
      {failure && <Alert>{failure}</Alert>}
      {metadata.length > 0 && (
        <details class="metadata">
          <summary>Metadata ({metadata.length})</summary>
          <dl>
            {metadata.map(([place, value]) => (
              <div key={place}>
                <dt>{place}</dt>
                <dd>{value}</dd>
              </div>
            ))}
          </dl>
        </details>
      )}
      {messages && <Messages messages={messages} Text={Text} />}
      {masks?.map((mask) => (
        <LossMask key={mask.title} {...mask} />
      ))}
      {source !== undefined && <Long text={source} draw={asCode} />}
    </>
  );
}

function Messages({ messages, Text }: { messages: Said[]; Text?: TextView }) {
  const asSaid = Text ? (text: string) => <Text text={text} /> : asText;
  const [most, setMost] = useState(SHOWN_MESSAGES);
  const chosen = focus.value;
  const shown = [...messages.entries()].filter(
    ([, message]) => !chosen.length || labelsOf(message).some((label) => chosen.includes(label)),
  );
  return (
    <>
      {shown.slice(0, most).map(([at, message]) => {
        const draw = message.kind === "call" ? asCode : asSaid;
        return (
          <div key={at} class={`said ${message.kind ?? message.role}`}>
            <b>
              {labelsOf(message)
                .toSpliced(1, 0, ...(message.name ? [message.name] : []))
                .join(" · ")}
            </b>
            {message.content.map((part, index) => (
              <Long
                key={index}
                text={textOfPart(part)}
                draw={part.type === "text" ? draw : asText}
              />
            ))}
          </div>
        );
      })}
      {shown.length > most && (
        <Button look="outline" onClick={() => setMost(most * 4)}>
          {count(shown.length - most, "more message")}
        </Button>
      )}
    </>
  );
}

function textOfPart(part: Part): string {
  if (part.type === "text") return part.text;
  const tools = part.tools.flatMap(({ name, tools }) =>
    tools.length ? tools.map((tool) => tool.name) : [name],
  );
  const lines =
    part.type === "system_content"
      ? [part.model_identity, part.reasoning_effort && `Reasoning: ${part.reasoning_effort}`]
      : [part.instructions, ...part.response_formats.map(({ name }) => `Format: ${name}`)];
  return [...lines, tools.length && `Tools: ${tools.join(", ")}`].filter(Boolean).join("\n");
}

const asText = (text: string) => <p class="plain">{text}</p>;
const asCode = (text: string) => <p class="plain code">{text}</p>;

function Long({ text, draw }: { text: string; draw: (text: string) => ComponentChildren }) {
  const [most, setMost] = useState(SHOWN_LENGTH);
  return (
    <>
      {draw(text.slice(0, most))}
      {text.length > most && (
        <Button look="outline" onClick={() => setMost(most * 8)}>
          {count(text.length - most, "more character")}
        </Button>
      )}
    </>
  );
}

function LossMask({ title, tokens, learnt, runs }: LossMask) {
  function draw({ length }: string) {
    const parts = runs.map(([text, isLearnt]) => {
      const part = text.slice(0, Math.max(0, length));
      length -= text.length;
      return part && isLearnt ? <mark>{part}</mark> : part;
    });
    return <p class="plain code">{parts}</p>;
  }
  return (
    <div class="mask">
      <b>
        {title && `${title}: `}the model learns the {formatNumber(learnt)} marked of{" "}
        {count(tokens, "token")}
      </b>
      <Long text={runs.map(([text]) => text).join("")} draw={draw} />
    </div>
  );
}
