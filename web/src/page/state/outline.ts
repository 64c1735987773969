// What Python makes of the cards' headers: each one's kind, and which calls wait for a result.

import { computed } from "@preact/signals";
import { toCard, type Card, type Message } from "./draft";
import { toolResult, type Kind } from "./messages";
import { python, query, until } from "./python";
import { cards, options } from "./store";

/** See `outline` in harmony/browser/page/outline.py. */
export interface Place {
  kind: Kind;
  /** For a call that has no result: the index at which its result belongs. */
  result_at: number | null;
}

export const headerOf = (card: Message) => [card.role, card.name, card.channel, card.recipient];

// As text, so that typing in a message's body asks nothing.
const headers = computed(() =>
  JSON.stringify(cards.value.map((card) => [card.id, headerOf(card)])),
);

const outlining = query(
  () => JSON.parse(headers.value) as [number, unknown][],
  async (entries) => {
    const params = { headers: entries.map(([, header]) => header) };
    const places = await python.call<Place[]>("outline.outline", params);
    return new Map(entries.map(([id], index) => [id, places[index]]));
  },
);

export const startOutline = outlining.start;
export const outlined = (signal?: AbortSignal) => until(() => !outlining.pending.value, signal);

const placeOf = (card: Card) => outlining.answer.value.value?.get(card.id);

/** Undefined until Python has seen the card. */
export const kindOf = (card: Card) => placeOf(card)?.kind;

/** The calls that have no result, each with the index at which its result belongs. */
export const openCalls = computed(() =>
  cards.value.flatMap((call) => {
    const at = placeOf(call)?.result_at ?? null;
    return at === null ? [] : [{ call, at }];
  }),
);

/** The calls that wait at the conversation's end, and any for which a result has been typed. */
export const waitingCalls = computed(() => {
  if (options.value.mode === "prefill") return [];
  const last = openCalls.value.at(-1);
  const inLastTurn = (at: number) => last?.at === cards.value.length && at === last.at;
  return openCalls.value.filter(({ call, at }) => call.result || inLastTurn(at));
});

/** The cards with a result for each of these calls. Its text is by default what has been typed. */
export function withResults(calls: { call: Card; at: number; text?: string; images?: string[] }[]) {
  const messages: Card[] = cards.value.map((card) =>
    calls.some(({ call }) => call === card) ? { ...card, result: undefined } : card,
  );
  const results = calls.map(({ call, at, text = call.result ?? "", images }, earlier) => {
    const result = toCard({ ...toolResult(call.recipient ?? "", text, call.channel), images });
    messages.splice(at + earlier, 0, result);
    return result;
  });
  return { messages, results };
}
