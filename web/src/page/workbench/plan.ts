// The workbench's fields, which are kept as they were typed, and what Python is told of them.

import { computed } from "@preact/signals";
import type { Workbench } from "../state/draft";
import { describeFault, readNumber } from "../state/numbers";
import { draft, edit } from "../state/store";

export const workbench = computed(() => draft.value.workbench);

/** Typing that goes on in one `field` is one step to undo. */
export const setWorkbench = (change: Partial<Workbench>, field?: string) =>
  edit({ workbench: { ...workbench.value, ...change } }, field);

export const NUMBERS = {
  max_steps: { label: "Step limit", low: 1, high: 200, whole: true },
  seconds: { label: "Seconds for each call", low: 1, high: 3600, whole: true },
  runs: { label: "Runs of each", low: 1, high: 1000, whole: true },
};
export type NumberName = keyof typeof NUMBERS;

export const readField = (name: NumberName) => readNumber(workbench.value[name], NUMBERS[name]);

/** Throws what is wrong with it. */
export function numberIn(name: NumberName): number {
  const value = readField(name);
  if (value !== undefined) return value;
  throw new Error(describeFault(NUMBERS[name].label, workbench.value[name], NUMBERS[name]));
}

/** The fields of Python's `Tools`. */
export function toolsPlan() {
  const textsOf = (kind: string) =>
    Object.fromEntries(
      Object.entries(workbench.value.answers).flatMap(([name, answer]) =>
        answer.kind === kind ? [[name, answer.text]] : [],
      ),
    );
  const seconds = numberIn("seconds");
  return { results: textsOf("fixed"), code: textsOf("python"), python: true, seconds };
}

export const BASELINE = "As shown";

/** The fields of Python's `Variant`, with the conversation as it stands first. */
export function variantsPlan() {
  const variants = workbench.value.variants.map((variant) => ({
    name: variant.name.trim(),
    reasoning_effort: variant.effort || null,
    instructions: variant.instructions || null,
    model: variant.model.trim() || null,
    server: variant.server.trim() || null,
  }));
  const all = [{ name: BASELINE }, ...variants];
  const names = new Set(all.map(({ name }) => name).filter(Boolean));
  if (names.size < all.length) throw new Error("Give each variant a name of its own.");
  return all;
}
