// Feeds the output to the streaming parser a token at a time, and shows the parser's state.

import type { Signal } from "@preact/signals";
import { Pause, Play } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { formatNumber } from "../../format";
import type { ReplayMoment } from "../../runtime/messages";
import { Button } from "../ui/controls";

const STEP_MS = 120;

interface Props {
  length: number;
  position: Signal<number | null>;
  moment: ReplayMoment | undefined;
}

export function Replay({ length, position, moment }: Props) {
  const [playing, setPlaying] = useState(false);
  const at = position.value ?? length;

  useEffect(() => {
    if (!playing) return;
    const timer = setTimeout(() => {
      if (at >= length) setPlaying(false);
      position.value = at < length ? at + 1 : null;
    }, STEP_MS);
    return () => clearTimeout(timer);
  }, [playing, at]);

  return (
    <div class="replay">
      <div class="row">
        <Button
          icon={playing ? Pause : Play}
          label={playing ? "Pause the replay" : "Play the replay"}
          onClick={() => {
            if (!playing && at >= length) position.value = 0;
            setPlaying(!playing);
          }}
        />
        <input
          type="range"
          aria-label="Replay position"
          max={length}
          value={at}
          onInput={({ currentTarget: { valueAsNumber } }) => {
            position.value = valueAsNumber < length ? valueAsNumber : null;
          }}
        />
        <span class="muted number">
          {formatNumber(at)} / {formatNumber(length)}
        </span>
      </div>
      {moment && (
        <div class="card-fields" role="group" aria-label="Parser state">
          {Object.entries(moment.parser).map(([name, value]) => (
            <span key={name} class="chip">
              <span>{name}</span>
              <code>{value ?? "–"}</code>
            </span>
          ))}
        </div>
      )}
    </div>
  );
}
