// A card's top row: the message's header fields, its token count, and the card's buttons.

import { useComputed } from "@preact/signals";
import {
  ArrowDown,
  ArrowUp,
  Copy,
  GripVertical,
  StepForward,
  Tags,
  Trash2,
  TriangleAlert,
} from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import { count } from "../../format";
import { ROLES, type Card, type Message, type Role } from "../state/draft";
import { developerPart, systemPart, toolResult } from "../state/messages";
import { openCalls } from "../state/outline";
import { problemsByCard, segmentsByCard } from "../state/prompt";
import { cards, editCard, insertCards, moveCard, removeCard } from "../state/store";
import { revealCard, wanted } from "../state/view";
import { Button, Input, Select } from "../ui/controls";
import { runFrom } from "../workbench/steps";

export const DRAG_TYPE = "application/x-harmony-card";
const ROLE_CHOICES = Object.fromEntries(ROLES.map((role) => [role, role])) as Record<Role, string>;
const HEADER_FIELDS = {
  name: { label: "name", list: "recipients" },
  channel: { label: "channel", list: "channels" },
  recipient: { label: "to", list: "recipients" },
  content_type: { label: "type", list: "content-types" },
};
type HeaderField = keyof typeof HEADER_FIELDS;

export interface CardProps {
  card: Card;
  index: number;
}

/** A message takes the header that suits its new role, and if it is empty, the form too. */
function withRole(card: Card, role: Role): Partial<Message> {
  const header = { role, name: null, channel: null, recipient: null, content_type: null };
  const empty = card.content.every((part) => part.type === "text" && !part.text);
  if (empty && role === "system") return { ...header, content: [systemPart()] };
  if (empty && role === "developer") return { ...header, content: [developerPart(null)] };
  if (role === "assistant") return { ...header, channel: "final" };
  if (role !== "tool") return header;
  const call = openCalls.value.find(({ call }) => call !== card)?.call;
  const { name, channel, recipient } = toolResult(call?.recipient ?? "", "", call?.channel);
  return { ...header, name: name || null, channel, recipient };
}

export function CardHeader({ card, index }: CardProps) {
  const [showAll, setShowAll] = useState(false);
  // A field that has been on show stays, so that emptying it does not take it from under the cursor.
  const shown = useRef(new Set<HeaderField>()).current;
  if (card.role === "assistant" || card.role === "tool") shown.add("channel");
  if (card.role === "tool") shown.add("name");
  const names = Object.keys(HEADER_FIELDS) as HeaderField[];
  for (const name of names) if (card[name] !== null) shown.add(name);

  function move(step: number): void {
    moveCard(card.id, index + step);
    const button = document.activeElement as HTMLElement | null;
    wanted.value = { id: card.id, focus: true };
    // Moving an element in the document takes the focus from it.
    requestAnimationFrame(() => button?.focus());
  }

  function remove(): void {
    removeCard(card.id);
    const neighbour = cards.value[index] ?? cards.value.at(-1);
    if (neighbour) wanted.value = { id: neighbour.id, focus: true };
  }

  return (
    <div class="card-header">
      <div class="card-fields">
        <span
          class="grip"
          title="Drag to reorder"
          draggable
          onDragStart={(event) => {
            event.dataTransfer?.setData(DRAG_TYPE, String(card.id));
            event.dataTransfer?.setDragImage(
              event.currentTarget.closest("article") as Element,
              16,
              16,
            );
          }}
        >
          <GripVertical size={14} aria-hidden />
        </span>
        <Select
          label="Role"
          value={card.role}
          choices={ROLE_CHOICES}
          onChange={(role) => {
            shown.clear();
            editCard(card.id, withRole(card, role));
          }}
        />
        {names
          .filter((name) => showAll || shown.has(name))
          .map((name) => (
            <label key={name} class="chip">
              <span>{HEADER_FIELDS[name].label}</span>
              <Input
                list={HEADER_FIELDS[name].list}
                placeholder="none"
                style={{ width: `${Math.min(36, (card[name] ?? "none").length) + 0.5}ch` }}
                value={card[name]}
                onChange={(value) => editCard(card.id, { [name]: value })}
              />
            </label>
          ))}
      </div>
      {card.cut && (
        <span class="pill warning" title="The model did not get to the end of this message">
          cut short
        </span>
      )}
      <Badges id={card.id} />
      <div class="card-actions">
        <Button
          icon={Tags}
          label="Show name, channel, recipient and type"
          aria-pressed={showAll}
          onClick={() => setShowAll(!showAll)}
        />
        {card.role !== "system" && card.role !== "developer" && (
          <Button
            icon={StepForward}
            label="Run from here"
            title="Run from here. The messages below are set aside."
            onClick={() => void runFrom(index + 1)}
          />
        )}
        <Button icon={ArrowUp} label="Move up" onClick={() => move(-1)} />
        <Button icon={ArrowDown} label="Move down" onClick={() => move(1)} />
        <Button
          icon={Copy}
          label="Duplicate"
          onClick={() => revealCard(insertCards([card], index + 1)[0]?.id)}
        />
        <Button icon={Trash2} label="Delete" onClick={remove} />
      </div>
    </div>
  );
}

function Badges({ id }: { id: number }) {
  const segment = useComputed(() => segmentsByCard.value.get(id)).value;
  const found = useComputed(() => problemsByCard.value.get(id)).value;
  const severity = found?.some((problem) => problem.severity === "error") ? "error" : "warning";
  const summary = found?.map(({ message }) => message).join("\n");
  return (
    <span class="badges">
      {found && (
        <span class={severity} role="img" aria-label={summary} title={summary}>
          <TriangleAlert size={14} aria-hidden />
        </span>
      )}
      {segment && (segment.dropped ? "dropped" : count(segment.ids.length, "token"))}
    </span>
  );
}
