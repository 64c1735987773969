// Runs that go on by themselves, or that start again from an earlier message or token.

import type { Run } from "../run/history";
import { progress, restore, start, takeTurn, type Branch } from "../run/runner";
import type { Doc } from "../state/documents";
import { toMessage, toStoredCard } from "../state/draft";
import { outlined, waitingCalls } from "../state/outline";
import { currentPrompt } from "../state/prompt";
import * as store from "../state/store";
import { answerCalls } from "./answering";
import { canRunToEnd } from "./Answers";
import { numberIn } from "./plan";

export const runToEnd = () => start(playToEnd);

/** Sets aside all but the first `size` messages, and goes on from there. */
export const runFrom = (size: number) =>
  start(async (doc, signal) => {
    await currentPrompt(signal);
    setAsideFrom(size);
    await (canRunToEnd.value ? playToEnd(doc, signal) : takeTurn(doc, signal, "typed"));
  });

export function continueFrom(earlier: Run, choice: Branch): Promise<void> {
  const prompt = earlier.options.mode === "prefill" ? earlier.prompt.slice(0, -1) : earlier.prompt;
  const shownPrompt = store.cards.value.slice(0, prompt.length).map(toMessage);
  if (JSON.stringify(shownPrompt) !== JSON.stringify(prompt.map(toMessage))) restore(earlier);
  return start(async (doc, signal) => {
    await currentPrompt(signal);
    setAsideFrom(prompt.length);
    if (store.options.value.mode === "prefill") store.setOptions({ mode: "completion" });
    await takeTurn(doc, signal, "typed", { ...choice, tokens: earlier.reading.tokens.ids });
  });
}

function setAsideFrom(at: number): void {
  const { messages, aside } = store.draft.value;
  const reply = messages.slice(at).map(toStoredCard);
  if (reply.length)
    store.edit({ messages: messages.slice(0, at), aside: [...aside, { reply, at }] });
}

async function playToEnd(doc: Doc, signal: AbortSignal): Promise<void> {
  const limit = numberIn("max_steps");
  let ending: string | null = null;
  try {
    await currentPrompt(signal);
    for (let step = 1; step <= limit; step++) {
      progress.value = `Step ${step} of at most ${limit}.`;
      if (!(await answerCalls(signal))) return;
      const turn = await takeTurn(doc, signal, "typed");
      if (turn?.outcome !== "finished" || turn.reading.finish_reason !== "tool_calls") return;
      await outlined(signal);
      if (store.current.value !== doc) return;
      if (!waitingCalls.value.length) {
        ending = "The conversation changed during the run, so it stopped here.";
        return;
      }
    }
    ending = `It stopped at the step limit of ${limit}. Run to the end goes on from here.`;
  } finally {
    progress.value = ending;
  }
}
