// Gives the calls that wait their results, from what was typed or from the tools' own answers.

import { toMessage } from "../state/draft";
import { outlined, waitingCalls, withResults } from "../state/outline";
import { python, unlessAborted } from "../state/python";
import { cards, current, edit } from "../state/store";
import { toast, wanted } from "../state/view";
import { toolsPlan } from "./plan";
import { jobRunner, type Job } from "./sandbox";

interface ToolResult {
  text: string;
  images?: string[];
  repeated?: number;
}

/** False if a call is left waiting. */
export async function answerCalls(signal: AbortSignal): Promise<boolean> {
  const doc = current.value;
  for (;;) {
    await outlined(signal);
    const { call } = waitingCalls.value[0] ?? {};
    if (current.value !== doc) return false;
    if (!call) return true;
    if (call.cut && !call.result) return false;
    let result: ToolResult | null = call.result ? { text: call.result } : null;
    if (!result) {
      const [messages, at] = [cards.value.map(toMessage), cards.value.indexOf(call)];
      const params = { messages, at, tools: toolsPlan() };
      const options = { signal, onEvent: jobRunner(doc, signal) };
      const answer = python.call<ToolResult | null, Job>("workbench.answer", params, options);
      result = await unlessAborted(answer, signal);
      await outlined(signal);
    }
    if (!result) return false;
    // The result is that of this very call. If that has changed meanwhile, it is asked again.
    const waiting = waitingCalls.value.find((other) => other.call === call);
    if (!waiting) continue;
    const { messages, results } = withResults([{ ...waiting, ...result }]);
    edit({ messages });
    if (results[0]) wanted.value = { id: results[0].id, focus: false };
    if (result.repeated) {
      toast.value = { text: "Earlier python calls were run again, to bring back their variables." };
    }
  }
}
