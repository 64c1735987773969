// Cuts a long message's tokens into stretches that outlive an edit, so that only one is redrawn.

import type { DecodedTokens } from "../../runtime/messages";

export interface Stretch extends DecodedTokens {
  key: number;
}

// A stretch ends at a line's end where it can, since the browser starts a new line after it.
const TOKENS = 4000;
const MAX_TOKENS = 8000;

let lastKey = 0;

/** Those of `before` that `tokens` still starts or ends with, and new ones between them. */
export function stretchesOf(tokens: DecodedTokens, before: Stretch[]): Stretch[] {
  const holds = ({ ids, pieces }: Stretch, at: number) =>
    ids.every((id, n) => id === tokens.ids[at + n] && pieces[n] === tokens.pieces[at + n]);
  let [start, end] = [0, tokens.ids.length];
  let [first, last] = [0, before.length];
  // The last may have been cut short by the message's end, so it is matched only from there.
  for (const stretch of before.slice(0, -1)) {
    if (!holds(stretch, start)) break;
    start += stretch.ids.length;
    first++;
  }
  for (const stretch of before.slice(first + 1).reverse()) {
    if (end - stretch.ids.length < start || !holds(stretch, end - stretch.ids.length)) break;
    end -= stretch.ids.length;
    last--;
  }

  const keys = before.slice(first, last).map(({ key }) => key);
  const fresh: Stretch[] = [];
  while (start < end) {
    const stop = endOfStretch(tokens.pieces, start, end);
    const [ids, pieces] = [tokens.ids.slice(start, stop), tokens.pieces.slice(start, stop)];
    const { controls, fragments } = tokens;
    fresh.push({ ids, pieces, controls, fragments, key: keys.shift() ?? ++lastKey });
    start = stop;
  }
  return before.slice(0, first).concat(fresh, before.slice(last));
}

function endOfStretch(pieces: string[], start: number, end: number): number {
  if (end - start <= MAX_TOKENS) return end;
  for (let at = start + TOKENS; at < start + MAX_TOKENS; at++) {
    if (pieces[at - 1]?.endsWith("\n")) return at;
  }
  return start + TOKENS;
}
