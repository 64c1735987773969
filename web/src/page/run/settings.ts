// Where and how to run. None of this enters a share link.

import { computed, signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import * as v from "valibot";
import { forgetStoredKeys, withoutCredentials } from "../../keys";
import type { Doc } from "../state/documents";
import { describeFault, readNumber } from "../state/numbers";
import { preference } from "../state/preferences";
import { python, query, site, until } from "../state/python";
import { draft, edit } from "../state/store";

export const GPT_OSS = { name: "onnx-community/gpt-oss-20b-ONNX", bytes: 12.65e9 };
/** The largest of the forms that are picked, q4, has 388 MB. */
export const SMALL_MODEL = { name: "HuggingFaceTB/SmolLM2-360M-Instruct", bytes: 400e6 };

export const Sampling = v.record(v.string(), v.optional(v.number()));
export type Sampling = v.InferOutput<typeof Sampling>;

/** The worker says so in a header of the page, so a static host is never asked. */
export const servedByWorker = performance
  .getEntriesByType("navigation")
  .flatMap((entry) => (entry as Partial<PerformanceNavigationTiming>).serverTiming ?? [])
  .some(({ name }) => name === "harmony-worker");

export const backend = preference(
  "backend",
  v.picklist(["browser", "worker"]),
  servedByWorker ? "worker" : "browser",
);
export const modelName = preference("model", v.string(), "");
export const serverModel = preference("server-model", v.string(), "");

forgetStoredKeys();
const storedUrl = preference("worker-url", v.string(), servedByWorker ? site.origin : "");
/** The server's address as it was typed. It is stored without anything that could be a key. */
export const workerUrl = signal(storedUrl.value);
workerUrl.subscribe((url) => (storedUrl.value = withoutCredentials(url)));

export const probabilities = preference("probabilities", v.boolean(), false);
export const runView = preference(
  "run-view",
  v.picklist(["reply", "evaluate"]),
  "reply",
  "sessionStorage",
);

/** What a conversation runs with until it has settings of its own. */
const lastSampling = preference("sampling", Sampling, { max_tokens: 2048 });

export const labelOf = (name: string) =>
  name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export const describeSettings = (values: Record<string, string | number | undefined>) =>
  Object.entries(values)
    .flatMap(([name, value]) =>
      value === undefined ? [] : [`${name.replaceAll("_", " ")} ${value}`],
    )
    .join(" · ");

export const samplingAsText = (values: Sampling) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, String(value ?? "")]));

const ownSampling = computed(() => draft.value.sampling);
export const samplingText = computed(() => ownSampling.value ?? samplingAsText(lastSampling.value));

// The library declares the settings and their ranges.
const ranges = query(
  () => ({}),
  (params) => python.call("requests.sampling_ranges", params),
);
export const samplingRanges = computed(() => ranges.answer.value.value);

let stopAsking: (() => void) | undefined;
const askForRanges = () => void (stopAsking ??= ranges.start());
export const useSamplingRanges = () => useEffect(askForRanges, []);

/** The settings that can be used, and for each of the others why it cannot. */
function readSampling(texts: Record<string, string>) {
  const values: Record<string, number> = {};
  const faults: Record<string, string> = {};
  for (const [name, range] of Object.entries(samplingRanges.value ?? {})) {
    const text = texts[name]?.trim();
    if (!text) continue;
    const value = readNumber(text, range);
    if (value === undefined) faults[name] = describeFault(labelOf(name), text, range);
    else values[name] = value;
  }
  return { values, faults };
}

const shownSampling = computed(() => readSampling(samplingText.value));
export const samplingFaults = computed(() => shownSampling.value.faults);
/** Undefined until the ranges are known. */
export const samplingValues = computed(() => samplingRanges.value && shownSampling.value.values);

export function setSampling(name: string, text: string): void {
  edit({ sampling: { ...samplingText.value, [name]: text } }, `sampling ${name}`);
  if (Object.keys(samplingFaults.value).length) return;
  lastSampling.value = samplingValues.value ?? lastSampling.value;
}

/** A document's settings as they are at this call. Throws why they cannot be used. */
export async function samplingOf(doc: Doc, signal: AbortSignal): Promise<Record<string, number>> {
  const texts = doc.draft.peek().sampling ?? samplingAsText(lastSampling.value);
  askForRanges();
  await until(() => !ranges.pending.value, signal);
  const { values, faults } = readSampling(texts);
  const fault = Object.values(faults)[0] ?? ranges.answer.value.failure?.message;
  if (fault) throw new Error(fault);
  return values;
}
