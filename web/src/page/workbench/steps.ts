// Runs that go on by themselves, or that start again from an earlier message or token.

import type { Run } from "../run/history";
import { progress, restore, start, takeTurn, type Choice } from "../run/runner";
import { documents, type Doc } from "../state/documents";
import { toMessage, toStoredCard, type Message } from "../state/draft";
import { waitingCallsOf } from "../state/outline";
import { checkedDraft } from "../state/prompt";
import { open } from "../state/store";
import { answerCalls } from "./answering";
import { canRunToEnd } from "./Answers";
import { numberIn } from "./plan";

export const runToEnd = () => start(playToEnd);

/** Sets aside all but the first `size` messages, and goes on from there. */
export function runFrom(size: number): Promise<void> {
  const goesToTheEnd = canRunToEnd.value;
  return start(async (doc, signal) => {
    const { messages, aside } = await checkedDraft(doc, signal);
    const reply = messages.slice(size).map(toStoredCard);
    if (reply.length) {
      doc.edit({ messages: messages.slice(0, size), aside: [...aside, { reply, at: size }] });
    }
    if (goesToTheEnd) await playToEnd(doc, signal);
    else await takeTurn(doc, signal, { results: "typed" });
  });
}

/** Has an earlier reply written again from another token, in the conversation that it was for. */
export function continueFrom(earlier: Run, choice: Choice): Promise<void> {
  // A prefilled message is part of the reply's tokens.
  const prompt = earlier.options.mode === "prefill" ? earlier.prompt.slice(0, -1) : earlier.prompt;
  const own = documents.value.get(earlier.document ?? "");
  if (own?.isKept.value && startsWith(own, prompt)) open(own);
  else restore(earlier);

  const branch = { ...choice, tokens: earlier.reading.tokens.ids };
  return start(async (doc, signal) => {
    const { options } = doc.draft.peek();
    if (options.mode === "prefill") doc.edit({ options: { ...options, mode: "completion" } });
    await takeTurn(doc, signal, { promptOf: (cards) => cards.slice(0, prompt.length), branch });
  });
}

function startsWith(doc: Doc, prompt: Message[]): boolean {
  const opening = doc.draft.peek().messages.slice(0, prompt.length);
  return JSON.stringify(opening.map(toMessage)) === JSON.stringify(prompt.map(toMessage));
}

async function playToEnd(doc: Doc, signal: AbortSignal): Promise<void> {
  const limit = numberIn(doc.draft.peek().workbench, "max_steps");
  let ending: string | null = null;
  try {
    await checkedDraft(doc, signal);
    for (let step = 1; step <= limit; step++) {
      progress.value = `Step ${step} of at most ${limit}.`;
      if (!(await answerCalls(doc, signal))) return;
      const turn = await takeTurn(doc, signal, { results: "typed" });
      if (turn?.outcome !== "finished" || turn.reading.finish_reason !== "tool_calls") return;
      const waiting = await waitingCallsOf(doc, signal);
      if (!waiting.length) {
        ending = "The conversation changed during the run, so it stopped here.";
        return;
      }
    }
    ending = `It stopped at the step limit of ${limit}. Run to the end goes on from here.`;
  } finally {
    progress.value = ending;
  }
}
