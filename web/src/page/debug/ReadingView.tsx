// Parsed output as the Parse and Run views both show it: its tokens, and its messages.

import { Bandage } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { Speak } from "../run/Speak";
import type { Message, Part } from "../state/draft";
import { recipientsIn, textOf } from "../state/messages";
import { memo } from "../ui/controls";
import { guessHeight, Lazy } from "../ui/Lazy";
import { Code } from "../ui/manual";
import { TokenFlow, type Marker, type TokenView } from "../ui/TokenFlow";
import { walkTokens } from "../ui/Tooltip";
import type { Reading, Repair, Sorted } from "./reading";

const MAX_REPAIRS_SHOWN = 50;
const PARAGRAPH_CHARACTERS = 4000;

interface RawProps {
  reading: Pick<Reading, "tokens" | "repairs">;
  label?: string;
  view: TokenView;
  /** Tokens from this index on are shown as still to come. */
  position?: number;
}

export function RawTokens({ reading, label = "Raw tokens", view, position = Infinity }: RawProps) {
  const notes = useMemo(() => {
    const byToken = new Map<number, string>();
    for (const { place, message } of reading.repairs) {
      for (let index = place[0]; index < place[1]; index++) {
        const earlier = byToken.get(index);
        byToken.set(index, earlier ? `${earlier}\n${message}` : message);
      }
    }
    return byToken;
  }, [reading.repairs]);
  const marker: Marker = (index) => {
    const note = notes.get(index);
    const time = index >= position ? " future" : index === position - 1 ? " latest" : "";
    return { class: (note ? "repaired" : "") + time, note };
  };
  return (
    <div class="scroll raw" role="region" aria-label={label} tabIndex={0} onKeyDown={walkTokens}>
      <TokenFlow tokens={reading.tokens} view={view} marker={marker} eager />
    </div>
  );
}

interface MessagesProps {
  messages: Sorted[];
  repairs: Repair[];
  complete: boolean;
  /** Whether the last message lacks its end. */
  cut?: boolean;
}

export function Messages({ messages, repairs, complete, cut = false }: MessagesProps) {
  const byMessage = useMemo(
    () => Map.groupBy(repairs, ({ message_index: at }) => (at !== null && messages[at] ? at : -1)),
    [repairs, messages.length],
  );
  return (
    <div class="replies">
      {messages.map((message, index) => (
        <Reply
          key={index}
          {...{ message, index, complete }}
          repairs={byMessage.get(index)}
          cut={cut && index === messages.length - 1}
        />
      ))}
      <Repairs repairs={byMessage.get(-1)} />
    </div>
  );
}

interface ReplyProps {
  message: Sorted;
  cut: boolean;
  index: number;
  repairs: Repair[] | undefined;
  complete: boolean;
}

const Reply = memo(({ message, index, repairs, complete, cut }: ReplyProps) => {
  const { role, kind } = message;
  const text = message.content.map((part) => describePart(part, message)).join("");
  return (
    <Lazy height={60 + guessHeight(textOf(message))} eager={index < 8}>
      {() => (
        <article class={`card ${kind ?? role}`} aria-label={`Parsed message ${index + 1}, ${role}`}>
          <div class="card-header">
            <HeaderFields message={message} />
            {cut && <span class="pill warning">cut short</span>}
          </div>
          <div class={kind === "call" ? "reply-text code" : "reply-text"}>
            {paragraphs(text).map((paragraph, at) => (
              <Lazy key={at} height={guessHeight(paragraph)} eager={at === 0}>
                {() => paragraph}
              </Lazy>
            ))}
          </div>
          <Repairs repairs={repairs} />
          {complete && message.is_final_answer && <Speak message={message} />}
        </article>
      )}
    </Lazy>
  );
});

export function HeaderFields({ message }: { message: Message }) {
  const { role, name, channel, recipient, content_type } = message;
  const fields = Object.entries({ name, channel, to: recipient, type: content_type });
  return (
    <div class="card-fields">
      <span class="role">{role}</span>
      {fields.map(
        ([label, value]) =>
          value !== null && (
            <span key={label} class="chip">
              <span>{label}</span>
              <code>{value}</code>
            </span>
          ),
      )}
    </div>
  );
}

function describePart(part: Part, message: Message): string {
  if (part.type === "text") return part.text;
  const asText = part.tools.filter(({ tools }) => !tools.length).map((n) => n.description);
  const tools = recipientsIn([message]).join(", ");
  const lines =
    part.type === "system_content"
      ? [part.model_identity, part.reasoning_effort && `Reasoning: ${part.reasoning_effort}`]
      : [part.instructions];
  return [...lines, tools && `Tools: ${tools}`, ...asText].filter(Boolean).join("\n");
}

/** Cuts long text, after a line where it can, so that only the visible part is laid out. */
function paragraphs(text: string): string[] {
  const parts = [];
  for (let start = 0; start < text.length;) {
    let part = text.slice(start, start + PARAGRAPH_CHARACTERS);
    if (start + part.length < text.length) {
      const cut = part.lastIndexOf("\n") + 1 || part.lastIndexOf(" ") + 1;
      part = cut ? part.slice(0, cut) : part.replace(/[\ud800-\udbff]$/, "");
    }
    parts.push(part);
    start += part.length;
  }
  return parts;
}

export function Repairs({ repairs }: { repairs: Repair[] | undefined }) {
  if (!repairs) return null;
  const more = repairs.length - MAX_REPAIRS_SHOWN;
  return (
    <ul class="repairs" aria-label="Repairs">
      {repairs.slice(0, MAX_REPAIRS_SHOWN).map(({ code, message, place }, at) => (
        <li key={at} class="finding">
          <Bandage size={14} class="warning" aria-hidden />
          <span>
            {message} <Code code={code} />
          </span>
          <span class="place">Token {place[0] + 1}</span>
        </li>
      ))}
      {more > 0 && <li class="finding muted">and {more} more</li>}
    </ul>
  );
}
