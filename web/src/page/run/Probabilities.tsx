// A reply shaded by how likely each token was. Picking one lists the others, to go on from.

import { useMemo, useState } from "preact/hooks";
import { guessHeight, Lazy } from "../ui/Lazy";
import { withVisibleBreaks } from "../ui/TokenFlow";
import { continueFrom } from "../workbench/steps";
import type { Run, Scored } from "./history";
import { running } from "./runner";

const BLOCK_PIECES = 400;
/** The least chance of each shade, from the lightest. */
const SHADES = [0.9, 0.6, 0.3, 0.1, 0];

const percent = (chance: number) =>
  chance < 0.001 ? "under 0.1%" : `${(100 * chance).toFixed(1)}%`;

export function Probabilities({ run, pieces }: { run: Run; pieces: Scored[] }) {
  const [picked, setPicked] = useState(-1);
  const { text, score } = pieces[picked] ?? {};
  const starts = useMemo(
    () => pieces.flatMap((_, at) => (at % BLOCK_PIECES ? [] : [at])),
    [pieces],
  );

  function walk(event: KeyboardEvent): void {
    if (event.key !== "ArrowRight" && event.key !== "ArrowLeft") return;
    event.preventDefault();
    const next =
      event.key === "ArrowRight"
        ? pieces.findIndex((piece, at) => at > picked && piece.score)
        : pieces.findLastIndex((piece, at) => at < picked && piece.score);
    if (next >= 0) setPicked(next);
  }

  const draw = (piece: Scored, at: number) =>
    piece.score ? (
      <span
        class={`chance shade-${SHADES.findIndex((least) => (piece.score?.chance ?? 0) >= least)}`}
        title={percent(piece.score.chance)}
        data-current={at === picked || undefined}
        ref={at === picked ? reveal : undefined}
        onClick={() => setPicked(at)}
      >
        {withVisibleBreaks(piece.text)}
      </span>
    ) : (
      <span class="muted">{piece.text}</span>
    );

  return (
    <div class="box probabilities">
      <div
        class="scroll raw code"
        role="region"
        aria-label="Token probabilities"
        tabIndex={0}
        onKeyDown={walk}
      >
        {starts.map((start) => {
          const block = pieces.slice(start, start + BLOCK_PIECES);
          const height = guessHeight(block.map((piece) => piece.text).join(""));
          const holdsPicked = picked >= start && picked < start + BLOCK_PIECES;
          return (
            <Lazy key={start} height={height} eager={!start} pinned={holdsPicked}>
              {() => block.map((piece, at) => draw(piece, start + at))}
            </Lazy>
          );
        })}
      </div>
      <div class="alternatives">
        <p class="status" aria-live="polite">
          {score ? (
            <>
              <code>{JSON.stringify(text)}</code> had a chance of {percent(score.chance)}. Go on
              from:
            </>
          ) : (
            "The stronger the shade, the less likely the token. Pick one, or use the arrow keys, to see what else the model might have written."
          )}
        </p>
        {score && (
          <ul aria-label="Alternatives">
            {score.top.map((other) => (
              <li key={other.hex}>
                <button
                  type="button"
                  disabled={running.value}
                  onClick={() => void continueFrom(run, { at: score.at, hex: other.hex })}
                >
                  <code class="clipped">{JSON.stringify(other.text)}</code>
                  <progress value={other.chance} aria-hidden />
                  <span class="number">{percent(other.chance)}</span>
                </button>
              </li>
            ))}
          </ul>
        )}
      </div>
    </div>
  );
}

const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });
