import { useComputed } from "@preact/signals";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Speak } from "../run/Speak";
import type { Part } from "../state/draft";
import { textOf } from "../state/messages";
import { entryOf, kindOf } from "../state/outline";
import { segmentsByCard } from "../state/prompt";
import { editCard, moveCard } from "../state/store";
import { pointed, wanted } from "../state/view";
import { memo } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { guessHeight, Lazy } from "../ui/Lazy";
import { CardHeader, DRAG_TYPE, type CardProps } from "./CardHeader";
import { DeveloperSettings, SystemSettings } from "./settings";

export const CardSlot = memo(({ card, index, eager }: CardProps & { eager: boolean }) => {
  const isWanted = useComputed(() => wanted.value?.id === card.id).value;
  const height = 66 + Math.min(guessHeight(textOf(card)), 420);
  return (
    <Lazy height={height} eager={eager || isWanted} pinned={isWanted}>
      {() => <MessageCard card={card} index={index} isWanted={isWanted} />}
    </Lazy>
  );
});

function MessageCard({ card, index, isWanted }: CardProps & { isWanted: boolean }) {
  const ref = useRef<HTMLElement>(null);
  const lit = useComputed(() => pointed.value === card.id).value;
  const dropped = useComputed(() => segmentsByCard.value.get(card.id)?.dropped).value;
  const kind = useComputed(() => kindOf(card)).value;
  const [dragOver, setDragOver] = useState(false);

  useLayoutEffect(() => {
    const element = ref.current;
    if (!isWanted || !element) return;
    // The cards around it take their true heights as they are drawn, and push it aside.
    let frame = 0;
    (function follow() {
      element.scrollIntoView({ block: "nearest" });
      frame = requestAnimationFrame(follow);
    })();
    const box = element.querySelector<HTMLElement>("textarea") ?? element;
    const takesFocus = wanted.peek()?.focus && !element.contains(document.activeElement);
    if (takesFocus) box.focus({ preventScroll: true });
    // It stays pinned until the lazy list has seen it arrive.
    const timer = setTimeout(() => wanted.peek()?.id === card.id && (wanted.value = null), 300);
    return () => {
      clearTimeout(timer);
      cancelAnimationFrame(frame);
    };
  }, [isWanted, index]);

  const setPart = (at: number, part: Part) =>
    editCard(card.id, { content: card.content.with(at, part) });
  const parts = card.content.length ? card.content : [{ type: "text" as const, text: "" }];

  return (
    <article
      ref={ref}
      class={`card ${kind ?? card.role}`}
      aria-label={`Message ${index + 1}, ${card.role}`}
      tabIndex={-1}
      data-lit={lit || undefined}
      data-dropped={dropped || undefined}
      data-drag-over={dragOver || undefined}
      onPointerEnter={() => (pointed.value = card.id)}
      onPointerLeave={() => (pointed.value = null)}
      onFocusIn={() => {
        pointed.value = card.id;
        document.getElementById(`segment-${card.id}`)?.scrollIntoView({ block: "nearest" });
      }}
      onDragOver={(event) => {
        if (!event.dataTransfer?.types.includes(DRAG_TYPE)) return;
        event.preventDefault();
        setDragOver(true);
      }}
      onDragLeave={() => setDragOver(false)}
      onDrop={(event) => {
        const id = event.dataTransfer?.getData(DRAG_TYPE);
        setDragOver(false);
        if (!id) return;
        event.preventDefault();
        moveCard(Number(id), index);
      }}
    >
      <CardHeader card={card} index={index} />
      {parts.map((part, at) =>
        part.type === "system_content" ? (
          <SystemSettings key={at} part={part} onChange={(next) => setPart(at, next)} />
        ) : part.type === "developer_content" ? (
          <DeveloperSettings key={at} part={part} onChange={(next) => setPart(at, next)} />
        ) : (
          <div key={at} class="card-text">
            <TextBox
              label={`Text of message ${index + 1}`}
              placeholder="Write the message…"
              code={kind === "call"}
              value={part.text}
              onChange={(text) => editCard(card.id, { content: parts.with(at, { ...part, text }) })}
            />
          </div>
        ),
      )}
      {card.images && (
        <div class="plots">
          {card.images.map((image, at) => (
            <img key={at} src={image} alt={`Plot ${at + 1} of this result`} />
          ))}
        </div>
      )}
      {card.result && (
        <p class="unsent clipped" title={card.result.slice(0, 2000)}>
          Result, not sent yet: <code>{card.result.slice(0, 200)}</code>
        </p>
      )}
      {entryOf(card)?.is_final_answer && <Speak message={card} />}
    </article>
  );
}
