// Gives the calls that wait their results, from what was typed or from the tools' own answers.

import { withResults } from "../state/calls";
import type { Doc } from "../state/documents";
import { toMessage, type Card } from "../state/draft";
import { waitingCallsOf } from "../state/outline";
import { python, unlessAborted } from "../state/python";
import { current } from "../state/store";
import { toast, wanted } from "../state/view";
import { toolsPlan } from "./plan";
import { jobRunner } from "./sandbox";

/** False if a call is left waiting. */
export async function answerCalls(doc: Doc, signal: AbortSignal): Promise<boolean> {
  for (;;) {
    const [first] = await waitingCallsOf(doc, signal);
    if (!first) return true;
    const result = await resultOf(first.call, doc, signal);
    if (!result) return false;

    // The result is that of this very call. If that has changed meanwhile, it is asked again.
    const waiting = (await waitingCallsOf(doc, signal)).find(({ call }) => call === first.call);
    if (!waiting) continue;
    const { messages, results } = withResults(doc.draft.peek().messages, [
      { ...waiting, ...result },
    ]);
    doc.edit({ messages });
    if (results[0] && doc === current.value) wanted.value = { id: results[0].id, focus: false };
    if (result.repeated) {
      toast.value = { text: "Earlier python calls were run again, to bring back their variables." };
    }
  }
}

/** Null if nothing was typed for the call, and it is cut short or its tool has no answer. */
async function resultOf(call: Card, doc: Doc, signal: AbortSignal) {
  if (call.result) return { text: call.result, images: [], repeated: 0 };
  if (call.cut) return null;
  const { messages, workbench } = doc.draft.peek();
  const params = {
    messages: messages.map(toMessage),
    at: messages.indexOf(call),
    tools: toolsPlan(workbench),
  };
  const options = { signal, onEvent: jobRunner(doc, signal) };
  return unlessAborted(python.call("workbench.answer", params, options), signal);
}
