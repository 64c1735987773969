// Tokens as marked-up text, as coloured pieces or as ids, in blocks that are drawn when seen.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { DecodedTokens } from "../../runtime/messages";
import { guessHeight, Lazy } from "./Lazy";

export type TokenView = "text" | "tokens" | "ids";

/** Extra classes for the token at an index, and a sentence to show when it is pointed at. */
export type Marker = (index: number) => { class: string; note?: string };

interface Props {
  tokens: DecodedTokens;
  view: TokenView;
  marker?: Marker;
  eager?: boolean;
}

// A block ends at a line's end where it can, since the browser starts a new line after it.
const BLOCK_TOKENS = 200;
const MAX_BLOCK_TOKENS = 1000;
const COLOURS = 5;

function blocksOf(pieces: string[]): [number, number][] {
  const blocks: [number, number][] = [];
  let start = 0;
  pieces.forEach((piece, index) => {
    const size = index + 1 - start;
    const full = size >= MAX_BLOCK_TOKENS || (size >= BLOCK_TOKENS && piece.endsWith("\n"));
    if (full || index + 1 === pieces.length) blocks.push([start, (start = index + 1)]);
  });
  return blocks;
}

export function TokenFlow({ tokens, view, marker, eager }: Props) {
  const blocks = useMemo(
    () =>
      blocksOf(tokens.pieces).map(([start, end]) => {
        const text = view === "ids" ? "" : tokens.pieces.slice(start, end).join("");
        const height = view === "ids" ? Math.ceil((end - start) / 13) * 21 : guessHeight(text);
        return { start, end, height };
      }),
    [tokens, view],
  );
  return (
    <div class={`flow as-${view}`}>
      {blocks.map(({ start, end, height }) => (
        <Lazy key={start} height={height} eager={eager && start === 0}>
          {() => (view === "text" ? asText : asTokens)({ tokens, view, marker }, start, end)}
        </Lazy>
      ))}
    </div>
  );
}

function markOf({ tokens, marker }: Props, index: number) {
  const mark = marker?.(index) ?? { class: "" };
  const control = tokens.controls.includes(tokens.ids[index] ?? -1);
  return { control, note: mark.note, class: control ? `control ${mark.class}` : mark.class };
}

/** Neighbours that look alike share one element. */
function asText(props: Props, start: number, end: number): JSX.Element[] {
  const runs: (ReturnType<typeof markOf> & { text: string })[] = [];
  for (let index = start; index < end; index++) {
    const mark = markOf(props, index);
    const text = props.tokens.pieces[index] ?? "";
    const last = runs.at(-1);
    if (last?.class === mark.class && last.note === mark.note && !mark.control) last.text += text;
    else runs.push({ ...mark, text });
  }
  return runs.map((run) => (
    <span class={run.class} data-note={run.note}>
      {run.text}
    </span>
  ));
}

function asTokens(props: Props, start: number, end: number): JSX.Element[] {
  const { ids, pieces, fragments } = props.tokens;
  return ids.slice(start, end).map((id, offset) => {
    const index = start + offset;
    const mark = markOf(props, index);
    const piece = pieces[index] ?? "";
    const breaks = props.view === "tokens" && piece.includes("\n");
    return (
      <span
        class={`token colour-${index % COLOURS} ${mark.class}`}
        data-id={id}
        data-piece={piece}
        data-bytes={fragments[id]}
        data-note={mark.note}
      >
        {props.view === "ids" ? `${id} ` : breaks ? withVisibleBreaks(piece) : piece}
      </span>
    );
  });
}

export const withVisibleBreaks = (piece: string) =>
  piece
    .split(/(?=\n)/)
    .map((part) => (part[0] === "\n" ? <span class="break">{part}</span> : part));
