import { useComputed } from "@preact/signals";
import { Copy, EyeOff } from "lucide-preact";
import { useMemo, useRef } from "preact/hooks";
import { toMessage, type Card } from "../state/draft";
import { textOf } from "../state/messages";
import { kindOf } from "../state/outline";
import {
  currentPrompt,
  explain,
  prompt,
  promptPending,
  type Fault,
  type Segment,
} from "../state/prompt";
import { python, status } from "../state/python";
import { indexOfCard, options, setOptions } from "../state/store";
import { complain, pointed, promptView } from "../state/view";
import { Alert, Button, memo, Segmented, Select, Verdict } from "../ui/controls";
import { TokenFlow, type Marker, type TokenView } from "../ui/TokenFlow";
import { walkTokens } from "../ui/Tooltip";
import { copyText } from "../ui/transfer";
import { Budget } from "./Budget";
import { stretchesOf, type Stretch } from "./stretches";

const EAGER_SEGMENTS = 12;
export const DIALECTS = { reference: "Reference", oss: "oss (vLLM)", template: "Template (HF)" };
export const SCHEMAS = { reference: "Reference", full: "Full" };

export function PromptPane() {
  return (
    <>
      <Toolbar />
      <Budget />
      <Segments />
    </>
  );
}

async function copyPrompt(): Promise<void> {
  const { cards, options, segments } = await currentPrompt();
  if (promptView.value === "ids") {
    void copyText(`[${segments.flatMap(({ ids }) => ids).join(", ")}]`, "the token ids");
  } else {
    const params = { messages: cards.map(toMessage), options };
    const text = await python.call("exports.prompt_text", params);
    void copyText(text, "the prompt");
  }
}

function Toolbar() {
  const { mode, dialect, schemas, calls, old_reasoning } = options.value;
  const usable = useComputed(() => prompt.value.value && !prompt.value.failure).value;
  return (
    <div class="toolbar wraps">
      <Segmented
        label="Show as"
        value={promptView.value}
        choices={{ text: "Text", tokens: "Tokens", ids: "IDs" }}
        onChange={(view) => (promptView.value = view)}
      />
      <Button
        icon={Copy}
        label="Copy the prompt"
        disabled={!usable}
        onClick={() => void copyPrompt().catch(complain)}
      />
      <div class="switches">
        <label>
          <span>Mode</span>
          <Select
            label="Mode"
            value={mode}
            choices={{ completion: "Completion", prefill: "Prefill", training: "Training" }}
            onChange={(value) => setOptions({ mode: value })}
          />
        </label>
        <label title="Whose tokens to write: openai-harmony's, those of vLLM's oss-harmony fork, or the Hugging Face chat template's">
          <span>Dialect</span>
          <Select
            label="Dialect"
            value={dialect}
            choices={DIALECTS}
            onChange={(value) => setOptions({ dialect: value })}
          />
        </label>
        <label title="Full keeps what the reference drops from tool schemas">
          <span>Schemas</span>
          <Select
            label="Schemas"
            value={schemas}
            choices={SCHEMAS}
            onChange={(value) => setOptions({ schemas: value })}
          />
        </label>
        {calls && (
          <label title="gpt-oss writes a call's channel first. Renderers write its recipient first.">
            <span>Calls</span>
            <Select
              label="Calls"
              value={calls}
              choices={{ "recipient-first": "Recipient first", "channel-first": "Channel first" }}
              onChange={(value) => setOptions({ calls: value })}
            />
          </label>
        )}
        {old_reasoning && (
          <label title="A server drops the reasoning of turns that have been answered">
            <span>Old reasoning</span>
            <Select
              label="Old reasoning"
              value={old_reasoning}
              choices={{ dropped: "Dropped", kept: "Kept" }}
              onChange={(value) => setOptions({ old_reasoning: value })}
            />
          </label>
        )}
      </div>
    </div>
  );
}

function Segments() {
  const { value, failure } = prompt.value;
  return (
    <>
      {failure && <Failed {...failure} hasOlder={Boolean(value)} />}
      <div
        class="scroll prompt"
        role="region"
        aria-label="Rendered prompt"
        aria-busy={promptPending}
        data-old={failure ? true : undefined}
        tabIndex={0}
        onKeyDown={walkTokens}
      >
        {!value && status.value.state === "loading" && <div class="skeleton" />}
        {value?.segments.map((segment, index) => (
          <SegmentView
            key={value.cards[index]?.id ?? "end"}
            card={value.cards[index]}
            segment={segment}
            view={promptView.value}
            eager={index < EAGER_SEGMENTS}
          />
        ))}
      </div>
    </>
  );
}

function Failed({ hasOlder, ...fault }: Fault & { hasOlder: boolean }) {
  const older = hasOlder && "Below is the last prompt that could be rendered.";
  // The conversation's side has the alert for its JSON.
  if (fault.field === "json")
    return <Verdict tone="warning">The JSON has an error. {older}</Verdict>;
  return (
    <Alert>
      {explain(fault)} {older}
    </Alert>
  );
}

interface SegmentProps {
  card: Card | undefined;
  segment: Segment;
  view: TokenView;
  eager: boolean;
}

const SegmentView = memo(({ card, segment, view, eager }: SegmentProps) => {
  const id = card?.id;
  const lit = useComputed(() => pointed.value === id).value;

  const kind = useComputed(() => card && (kindOf(card) ?? "")).value;
  return (
    <div
      id={card && `segment-${card.id}`}
      class={`segment ${kind ?? "open"}`}
      hidden={!segment.dropped && segment.ids.length === 0}
      data-lit={lit || undefined}
      onPointerEnter={() => (pointed.value = id ?? null)}
      onPointerLeave={() => (pointed.value = null)}
      onClick={() => getSelection()?.isCollapsed && scrollToCard(id)}
    >
      {segment.dropped && card ? (
        <p class="dropped">
          <EyeOff size={14} aria-hidden />
          <span>Reasoning dropped</span>
          <s class="clipped">{textOf(card).slice(0, 200)}</s>
        </p>
      ) : (
        <Stretches segment={segment} view={view} eager={eager} />
      )}
    </div>
  );
});

function Stretches({ segment, view, eager }: Omit<SegmentProps, "card">) {
  const stretches = useRef<Stretch[]>([]);
  stretches.current = useMemo(() => stretchesOf(segment, stretches.current), [segment]);
  let end = 0;
  return stretches.current.map((stretch) => {
    const start = end;
    end += stretch.ids.length;
    const within = (index: number) => Math.max(0, Math.min(index - start, stretch.ids.length));
    return (
      <StretchView
        key={stretch.key}
        tokens={stretch}
        view={view}
        eager={eager && start === 0}
        bodyStart={within(segment.body_start)}
        learnedFrom={within(segment.learned_from ?? Infinity)}
      />
    );
  });
}

interface StretchProps {
  tokens: Stretch;
  view: TokenView;
  eager: boolean;
  bodyStart: number;
  learnedFrom: number;
}

const StretchView = memo(({ bodyStart, learnedFrom, ...flow }: StretchProps) => {
  const marker: Marker = (index) => ({
    class: (index < bodyStart ? "header" : "") + (index >= learnedFrom ? " learned" : ""),
  });
  return <TokenFlow {...flow} marker={marker} />;
});

/** Brings the card into view beside its tokens, and leaves the focus where it is. */
function scrollToCard(id: number | undefined): void {
  const slot = id && document.querySelector(".cards")?.children[indexOfCard(id)];
  if (slot) slot.scrollIntoView({ block: "nearest" });
}
