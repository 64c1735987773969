// What Python makes of the cards' headers: each one's kind, and which calls wait for a result.

import { computed } from "@preact/signals";
import type { Params } from "../../runtime/client";
import { openCallsIn, waitingCallsIn, type OpenCall, type Outline } from "./calls";
import type { Doc } from "./documents";
import type { Card, Message } from "./draft";
import { python, query, unlessAborted, until } from "./python";
import { cards, options } from "./store";

type Header = Params<"outline.outline">["headers"][number];

export const headerOf = (card: Message): Header => [
  card.role,
  card.name,
  card.channel,
  card.recipient,
];

const headersById = (of: Card[]) => of.map((card) => [card.id, headerOf(card)] as const);

async function askForOutline(entries: ReturnType<typeof headersById>): Promise<Outline> {
  const headers = entries.map(([, header]) => header);
  const places = await python.call("outline.outline", { headers });
  return new Map(entries.map(([id], index) => [id, places[index]]));
}

// As text, so that typing in a message's body asks nothing.
const headers = computed(() => JSON.stringify(headersById(cards.value)));
const outlining = query(
  () => JSON.parse(headers.value) as ReturnType<typeof headersById>,
  askForOutline,
);
const outline = computed((): Outline => outlining.answer.value.value ?? new Map());

export const startOutline = outlining.start;
export const outlined = () => until(() => !outlining.pending.value);

/** Undefined until Python has seen the card. */
export const entryOf = (card: Card) => outline.value.get(card.id);
export const kindOf = (card: Card) => entryOf(card)?.kind;

export const openCalls = computed(() => openCallsIn(cards.value, outline.value));
export const waitingCalls = computed(() =>
  waitingCallsIn(cards.value, outline.value, options.value.mode),
);

/** The waiting calls of any document, on show or not, as it stands when this resolves. */
export async function waitingCallsOf(doc: Doc, signal: AbortSignal): Promise<OpenCall[]> {
  for (;;) {
    const asked = headersById(doc.draft.peek().messages);
    const found = await unlessAborted(askForOutline(asked), signal);
    const { messages, options } = doc.draft.peek();
    const isUpToDate = JSON.stringify(headersById(messages)) === JSON.stringify(asked);
    if (isUpToDate) return waitingCallsIn(messages, found, options.mode);
  }
}
