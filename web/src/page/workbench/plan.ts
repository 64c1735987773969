// What Python is told of the workbench's fields, which are kept as they were typed.

import type { ToolsPlan, VariantPlan } from "../../runtime/messages";
import type { Card, Workbench } from "../state/draft";
import { describeFault, readNumber } from "../state/numbers";

export const NUMBERS = {
  max_steps: { label: "Step limit", low: 1, high: 200, whole: true },
  seconds: { label: "Seconds for each call", low: 1, high: 3600, whole: true },
  runs: { label: "Runs of each", low: 1, high: 1000, whole: true },
};
export type NumberName = keyof typeof NUMBERS;

const BASELINE = { name: "As shown", effort: "", instructions: "", model: "", server: "" };

/** Throws what is wrong with it. */
export function numberIn(workbench: Workbench, name: NumberName): number {
  const value = readNumber(workbench[name], NUMBERS[name]);
  if (value !== undefined) return value;
  throw new Error(describeFault(NUMBERS[name].label, workbench[name], NUMBERS[name]));
}

export function toolsPlan(workbench: Workbench): ToolsPlan {
  function textsOf(kind: string): Record<string, string> {
    const answers = Object.entries(workbench.answers).filter(([, answer]) => answer.kind === kind);
    return Object.fromEntries(answers.map(([name, answer]) => [name, answer.text]));
  }
  const seconds = numberIn(workbench, "seconds");
  return { results: textsOf("fixed"), code: textsOf("python"), python: true, seconds };
}

/** The conversation as it stands comes first. Throws if two have one name. */
export function variantsPlan(workbench: Workbench): VariantPlan[] {
  const variants = [BASELINE, ...workbench.variants].map((variant) => ({
    name: variant.name.trim(),
    reasoning_effort: variant.effort || null,
    instructions: variant.instructions || null,
    model: variant.model.trim() || null,
    server: variant.server.trim() || null,
  }));
  const names = new Set(variants.map(({ name }) => name).filter(Boolean));
  if (names.size < variants.length) throw new Error("Give each variant a name of its own.");
  return variants;
}

/** What each run starts from. If the assistant has had its turn, each takes that whole turn anew. */
export function startOf(messages: Card[]): Card[] {
  if (messages.at(-1)?.role !== "assistant") return messages;
  return messages.slice(0, messages.findLastIndex(({ role }) => role === "user") + 1);
}
