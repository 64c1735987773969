import { computed, useSignal } from "@preact/signals";
import { FolderOpen, GitCompareArrows } from "lucide-preact";
import { count, formatNumber } from "../../format";
import type { DifferenceGroup, DifferingPlace, PromptComparison } from "../../runtime/messages";
import { explain, prompt, promptPending } from "../state/prompt";
import { python, useQuery } from "../state/python";
import { cards, draft, edit, setOptions } from "../state/store";
import { complain, revealCard } from "../state/view";
import { Alert, Button, Empty, Verdict } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { Code } from "../ui/manual";
import { pickFiles } from "../ui/transfer";
import { Unwrapping } from "./Unwrapping";

const PAGE = 50;
const VISIBLE: Record<string, string> = { "\n": "↵", "\r": "␍", "\t": "→", " ": "·" };

const theirs = computed(() => draft.value.theirs);
const unwrap = computed(() => draft.value.theirs_unwrapped);

async function useFile([file]: File[]): Promise<void> {
  // A byte order mark is a difference too.
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true, fatal: true });
  try {
    if (file) edit({ theirs: decoder.decode(await file.arrayBuffer()) });
  } catch {
    complain(`${file?.name} is not UTF-8 text.`);
  }
}

export function ComparePane() {
  const limit = useSignal(PAGE);
  const { value, failure, pending } = useQuery(
    () =>
      theirs.value && prompt.value.value && !prompt.value.failure
        ? { text: theirs.value, unwrap: unwrap.value, limit: limit.value }
        : null,
    (params) => python.call("compare.compare", params),
  );
  const fault = prompt.value.failure ?? failure;
  const busy = pending || promptPending.value;
  return (
    <div class="scroll page">
      <div class="field source">
        <span>This conversation's prompt as something else rendered it, in text or token ids</span>
        <TextBox
          code
          label="The other prompt"
          placeholder="<|start|>system<|message|>…"
          value={theirs.value}
          onChange={(text) => edit({ theirs: text }, "theirs")}
        />
        <Button
          icon={FolderOpen}
          label="Compare with a file"
          onClick={() => pickFiles({}, (files) => void useFile(files))}
        />
      </div>
      {!theirs.value ? (
        <Empty icon={GitCompareArrows} title="Does your server send the right prompt?">
          Paste what a Jinja template or a server's log shows, and see where it departs from ours.
        </Empty>
      ) : fault ? (
        <Alert>{explain(fault)}</Alert>
      ) : !value || (busy && !value.count) ? (
        <p class="muted">Comparing…</p>
      ) : (
        <div class="result" aria-busy={busy}>
          <Unwrapping
            wrapped={value}
            on={unwrap.value}
            onChange={(on) => edit({ theirs_unwrapped: on })}
          />
          <Result {...value} onMore={() => (limit.value += PAGE)} />
        </div>
      )}
    </div>
  );
}

function Result(props: PromptComparison & { onMore: () => void }) {
  const { groups, remedy, more } = props;
  if (!props.count) {
    const when = unwrap.value && props.unwrapping.length ? "Once unwrapped, the" : "The";
    const how = props.as_ids ? "token for token" : "character for character";
    return (
      <Verdict tone="good">
        {when} two prompts are the same. They match {how}.
      </Verdict>
    );
  }
  return (
    <>
      <Verdict tone="warning">
        <div class="row wraps">
          <p>
            <b>{count(props.count, "difference")}.</b>
            {remedy &&
              (remedy.is_partial
                ? ` The other prompt looks like one written with ${remedy.words}.`
                : ` With ${remedy.words}, ours is the same.`)}
          </p>
          {remedy && (
            <Button look="outline" onClick={() => setOptions(remedy.options)}>
              Switch to that
            </Button>
          )}
        </div>
      </Verdict>
      <ul class="differences" aria-label="Differences">
        {groups.map((group, at) => (
          <Explained key={at} {...group} />
        ))}
      </ul>
      {more > 0 && (
        <Button look="outline" onClick={props.onMore}>
          Show more ({formatNumber(more)} left)
        </Button>
      )}
    </>
  );
}

function Explained({ code, message, count: times, places }: DifferenceGroup) {
  return (
    <li class="box">
      <p class="finding">
        <span>
          {message} <Code code={`differs-${code}`} />
        </span>
        {times > 1 && <span class="pill warning">{formatNumber(times)} times</span>}
      </p>
      {places.map((place, at) => (
        <Diff key={at} {...place} />
      ))}
      {times > places.length && (
        <p class="finding muted">and in {count(times - places.length, "more place")}</p>
      )}
    </li>
  );
}

const codePoint = (character: string) =>
  `‹U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`;

const showBlanks = (text: string) =>
  text.replace(/[\p{Z}\p{Cc}\p{Cf}]/gu, (blank) => VISIBLE[blank] ?? codePoint(blank));

/** `names` are those of the two sides, where the other prompt is not one that was pasted. */
export function Diff(props: DifferingPlace & { names?: Record<"ours" | "theirs", string> }) {
  const { message_index, line, before, after, names, ...sides } = props;
  return (
    <div class="diff">
      {(["ours", "theirs"] as const).map((side) => (
        <div key={side} class={side}>
          <span class="side">{names?.[side] ?? side}</span>
          <span>
            {before}
            {sides[side] ? <mark>{showBlanks(sides[side])}</mark> : <i class="missing" />}
            {after}
          </span>
        </div>
      ))}
      <p class="row muted" hidden={Boolean(names)}>
        Line {formatNumber(line)} of theirs
        <span class="spacer" />
        {message_index !== null && (
          <Button onClick={() => revealCard(cards.value[message_index]?.id)}>
            Go to message {message_index + 1}
          </Button>
        )}
      </p>
    </div>
  );
}
