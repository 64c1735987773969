// How a reply joins its conversation, which may have changed since Run was pressed.
// A reply only adds: what it cannot stand beside is set aside, never dropped.

import { isCutOff } from "../debug/reading";
import type { Doc } from "../state/documents";
import {
  toCard,
  toMessage,
  toStoredCard,
  unreadJson,
  type Card,
  type StoredCard,
} from "../state/draft";
import { textOf } from "../state/messages";
import type { Run } from "./history";

/** What a run was started on. */
export interface Start {
  doc: Doc;
  /** The cards that the reply follows. */
  before: Card[];
  /** The cards whose place it takes: the last turn, or a prefilled message. */
  replaced: Card[];
}

export function replyOf({ reading, outcome }: Run): StoredCard[] {
  const isWhole = outcome === "finished" && !isCutOff(reading);
  const reply: StoredCard[] = reading.messages.map(toMessage);
  const last = reply.at(-1);
  if (last && !isWhole && !reading.closed) last.cut = true;
  return reply;
}

const sameMessage = (a: Card, b: Card) =>
  a === b || JSON.stringify(toMessage(a)) === JSON.stringify(toMessage(b));

/** Returns the reply's cards, or none if it had to be set aside. */
export function join({ doc, before, replaced }: Start, run: Run): Card[] {
  const reply = replyOf(run);
  const draft = doc.draft.peek();
  const { messages, aside, options } = draft;
  const prefill = run.options.mode === "prefill";
  const old = messages.filter(({ id }) => replaced.some((card) => card.id === id));

  const isUntouched = old.every((now) => replaced.some((card) => sameMessage(card, now)));
  // A prefilled message comes back whole, as the reply's first.
  const continues = prefill && textOf(reply[0] as StoredCard).startsWith(old.map(textOf).join(""));
  const earnsThePlace = !old.length || continues || run.outcome === "finished";
  const prompt = new Set(before.map(({ id }) => id));
  const end = messages.findLastIndex(({ id }) => prompt.has(id)) + 1;
  const hasItsPrompt = end > 0 || !before.length;
  if (!isUntouched || !earnsThePlace || !hasItsPrompt || unreadJson(draft) !== null) {
    doc.edit({ aside: [...aside, { reply }] });
    return [];
  }

  const added = reply.map(toCard);
  const others = (part: Card[]) => part.filter((card) => !old.includes(card));
  // Where it is more than the assistant's last turn, putting it back needs its place.
  const place = old.some(({ role }) => role !== "assistant") && { at: end };
  doc.edit({
    messages: [...others(messages.slice(0, end)), ...added, ...others(messages.slice(end))],
    aside:
      old.length && !continues ? [...aside, { reply: old.map(toStoredCard), ...place }] : aside,
    options: prefill && options.mode === "prefill" ? { ...options, mode: "completion" } : options,
  });
  return added;
}
