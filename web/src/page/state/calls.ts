// Which calls of a conversation wait for a result, and the cards with those results added.

import type { OutlineEntry } from "../../runtime/messages";
import { toCard, type Card, type Options } from "./draft";
import { toolResult } from "./messages";

/** A call that has no result, with the index at which its result belongs. */
export interface OpenCall {
  call: Card;
  at: number;
}

/** What Python makes of each card's header, by the card's id. */
export type Outline = ReadonlyMap<number, OutlineEntry | undefined>;

export function openCallsIn(cards: Card[], outline: Outline): OpenCall[] {
  return cards.flatMap((call) => {
    const at = outline.get(call.id)?.result_at ?? null;
    return at === null ? [] : [{ call, at }];
  });
}

/** The calls that wait at the conversation's end, and any for which a result has been typed. */
export function waitingCallsIn(cards: Card[], outline: Outline, mode: Options["mode"]): OpenCall[] {
  if (mode === "prefill") return [];
  return openCallsIn(cards, outline).filter(({ call, at }) => call.result || at === cards.length);
}

/** The cards with a result for each of these calls. Its text is by default what has been typed. */
export function withResults(
  cards: Card[],
  calls: (OpenCall & { text?: string; images?: string[] })[],
) {
  const messages: Card[] = cards.map((card) =>
    calls.some(({ call }) => call === card) ? { ...card, result: undefined } : card,
  );
  const results = calls.map(({ call, at, text = call.result ?? "", images }, earlier) => {
    const result = toCard({ ...toolResult(call.recipient ?? "", text, call.channel), images });
    messages.splice(at + earlier, 0, result);
    return result;
  });
  return { messages, results };
}
