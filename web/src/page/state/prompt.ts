// The rendered prompt and the linter's findings, kept up to date with the draft.
//
// Only what changed crosses to Python and back: a number in place of a message or a segment
// means "the one at that index last time", and an edited one is sent as its difference from that.
// See harmony/browser/page/prompt.py.

import { computed } from "@preact/signals";
import type { EditedCard, LintProblem, PromptSegment } from "../../runtime/messages";
import type { Failure } from "../../runtime/protocol";
import type { Doc } from "./documents";
import { toMessage, unreadJson, type Card, type Draft, type Options } from "./draft";
import { jsonFailure, jsonPending, readJson } from "./json";
import { describeFault, readNumber } from "./numbers";
import { generation, python, query, toFailure, unlessAborted, until } from "./python";
import { cards, current, draft, options } from "./store";

/** One message's part of the prompt, or the open header at its end. */
export type Segment = Omit<PromptSegment, "kept">;

export interface Prompt {
  doc: Doc;
  cards: Card[];
  options: Options;
  /** One for each card, then one for what follows the last. */
  segments: Segment[];
  total: number;
}

/** Only the linter's own have a code. */
export type Finding = Omit<LintProblem, "code"> & { code?: string };

const LINT_DELAY_MS = 250;
export const CONTEXT_LENGTHS = { low: 1, high: 1_000_000_000, whole: true };

let sent = { generation: -1, cards: [] as Card[] };
let received: Segment[] = [];

/** The start and end of what was replaced, and what stands there now. */
function spliceOf(old: string, text: string): [number, number, string] {
  const most = Math.min(old.length, text.length);
  const fromEnd = (whole: string, count: number) => whole.charCodeAt(whole.length - count);
  let [head, tail] = [0, 0];
  while (head < most && old.charCodeAt(head) === text.charCodeAt(head)) head++;
  // Python holds a surrogate pair as one character.
  while (head && (old.charCodeAt(head - 1) & 0xfc00) === 0xd800) head--;
  while (head + tail < most && fromEnd(old, tail + 1) === fromEnd(text, tail + 1)) tail++;
  while (tail && (fromEnd(old, tail) & 0xfc00) === 0xdc00) tail--;
  return [head, old.length - tail, text.slice(head, text.length - tail)];
}

function toEdit(card: Card, before: Card, was: number): EditedCard {
  const content = card.content.map((part, at) => {
    const old = before.content[at];
    const areTexts = part.type === "text" && old?.type === "text";
    return areTexts ? { splice: spliceOf(old.text, part.text) } : part;
  });
  return { ...toMessage(card), content, was };
}

function applied({ kept, ...change }: PromptSegment, old: Segment | undefined): Segment {
  if (!kept || !old) return change;
  const [head, end] = [kept[0], old.ids.length - kept[1]];
  return {
    ...change,
    ids: old.ids.slice(0, head).concat(change.ids, old.ids.slice(end)),
    pieces: old.pieces.slice(0, head).concat(change.pieces, old.pieces.slice(end)),
    controls: [...new Set([...old.controls, ...change.controls])],
    fragments: { ...old.fragments, ...change.fragments },
  };
}

async function render(input: Pick<Prompt, "doc" | "cards" | "options">): Promise<Prompt> {
  const known = sent.generation === generation.peek() ? sent.cards : [];
  const indexes = new Map(known.map(({ id }, index) => [id, index]));
  const origins = input.cards.map(({ id }) => indexes.get(id) ?? -1);
  const messages = input.cards.map((card, index) => {
    const was = origins[index] ?? -1;
    const before = known[was];
    if (!before) return toMessage(card);
    return before === card ? was : toEdit(card, before, was);
  });
  const previous = received;
  const started = generation.peek();
  const reply = await python.call("prompt.render", {
    messages,
    options: input.options,
  });
  // A render that fails changes nothing on either side.
  sent = { generation: started, cards: input.cards };
  received = reply.map((item, index) =>
    typeof item === "number"
      ? (previous[item] as Segment)
      : applied(item, previous[origins[index] ?? -1]),
  );
  const total = received.reduce((sum, segment) => sum + segment.ids.length, 0);
  return { ...input, segments: received, total };
}

const rendering = query(
  () => ({ doc: current.value, cards: cards.value, options: options.value }),
  render,
);

/** A field that cannot be used as it stands. */
export type Fault = Failure & { field?: "json" | "limit" };

const jsonFault = computed((): Fault | undefined => {
  const failure = jsonFailure.value;
  return failure && { ...failure, field: "json", message_index: null };
});

const typedLimit = computed(() => draft.value.limit);
export const limitFault = computed(() => faultInLimit(typedLimit.value));

function faultInLimit(text: string | null): Fault | undefined {
  if (text === null || readNumber(text, CONTEXT_LENGTHS) !== undefined) return undefined;
  return { field: "limit", message: describeFault("The context length", text, CONTEXT_LENGTHS) };
}

/** With a failure, the value is the last prompt of this document that could be rendered. */
export const prompt = computed((): { value?: Prompt; failure?: Fault } => {
  const { value } = rendering.answer.value;
  const failure = jsonFault.value ?? rendering.answer.value.failure;
  return { value: failure && value?.doc !== current.value ? undefined : value, failure };
});

/** True while the prompt is older than what has been typed. */
export const promptPending = computed(() => jsonPending.value || rendering.pending.value);

/** What Run, Share and Export wait for the user to put right. */
export const fault = computed(() => prompt.value.failure ?? limitFault.value);

export const explain = ({ message, message_index: at }: Fault) =>
  typeof at === "number" ? `Message ${at + 1}: ${message}` : message;

/** The prompt for exactly what is on the screen, or the reason why there is none. */
export async function currentPrompt(): Promise<Prompt> {
  await until(() => !promptPending.value);
  if (fault.value) throw new Error(explain(fault.value));
  return prompt.value.value as Prompt;
}

/**
 * The draft of any document, on show or not, once all that was typed in it has been read and can be
 * rendered. Throws what is wrong with it.
 */
export async function checkedDraft(doc: Doc, signal: AbortSignal): Promise<Draft> {
  for (;;) {
    const checked = doc.draft.peek();
    const text = unreadJson(checked);
    const params = () => ({ messages: checked.messages.map(toMessage), options: checked.options });
    try {
      if (text === null) await unlessAborted(python.call("prompt.check", params()), signal);
      else await unlessAborted(readJson({ doc, text }), signal);
    } catch (error) {
      signal.throwIfAborted();
      const failure = toFailure(error);
      throw new Error(text === null ? explain(failure) : failure.message, { cause: error });
    }
    if (doc.draft.peek() !== checked) continue;
    const wrongLimit = faultInLimit(checked.limit);
    if (wrongLimit) throw new Error(wrongLimit.message);
    return checked;
  }
}

const linting = query(
  () => (fault.value ? null : (prompt.value.value ?? null)),
  async () => {
    // Python lints what it rendered last, and answers in order: `sent` is that conversation.
    const findings = await python.call("prompt.lint", {});
    return findings.map((finding) => ({
      ...finding,
      card: sent.cards[finding.message_index ?? -1],
    }));
  },
  LINT_DELAY_MS,
);

export type Problem = Finding & Pick<Fault, "field"> & { card: Card | undefined };

function toProblem({ message, message_index = null, field }: Fault): Problem {
  const card = cards.value[message_index ?? -1];
  return { severity: "error", message, message_index, card, field };
}

/** Undefined until the first check. */
export const problems = computed((): Problem[] | undefined => {
  const { value, failure } = linting.answer.value;
  const faults = [prompt.value.failure, limitFault.value].filter((found) => found !== undefined);
  if (faults.length) return faults.map(toProblem);
  return failure ? [toProblem(failure)] : value;
});
export const problemsPending = computed(() => promptPending.value || linting.pending.value);

export const problemsByCard = computed(() =>
  Map.groupBy(problems.value ?? [], ({ card }) => card?.id),
);

export const segmentsByCard = computed(() => {
  const { cards = [], segments = [] } = prompt.value.value ?? {};
  return new Map(cards.map((card, index) => [card.id, segments[index]]));
});

export function startPrompt(): void {
  rendering.start();
  linting.start();
}
