// The model in this browser: asking before a large download, its progress, and the cache.

import { computed, effect, signal } from "@preact/signals";
import type { InspectedModel } from "../../runtime/messages";
import { cachedModels, deleteModel, type CachedModel } from "../../bridge/model-cache";
import type { Files } from "../../runtime/protocol";
import { persist } from "../../storage";
import { callWithin, generation, python, site, unlessAborted } from "../state/python";
import { modelName } from "./settings";

/** From this size on, the user is asked first. */
const LARGE_DOWNLOAD = 50_000_000;
const INSPECT_SECONDS = 30;
/** With no progress. Starting 13 GB of weights reports none, and takes minutes. */
const LOAD_SECONDS = 600;

export type ModelState =
  | { step: "none" | "checking" | "failed" }
  | { step: "asking"; plan: InspectedModel; answer: (yes: boolean) => void }
  | { step: "loading"; plan: InspectedModel; done: number }
  | { step: "ready"; plan: InspectedModel; source: string | Folder };

interface Folder {
  name: string;
  files: Files;
}

export const modelState = signal<ModelState>({ step: "none" });
export const folder = signal<Folder | null>(null);
/** Empty until one has been chosen. */
export const chosenModel = computed(() => folder.value ?? modelName.value.trim());
export const downloads = signal<CachedModel[]>([]);

// A model lives and dies with the Python worker that loaded it.
effect(() => {
  if (generation.value > 0) modelState.value = { step: "none" };
});

export function useFolder(picked: File[]): void {
  const name = picked[0]?.webkitRelativePath.split("/")[0];
  if (name) folder.value = { name, files: new Map(picked.map((f) => [f.webkitRelativePath, f])) };
}

export async function listDownloads(): Promise<void> {
  downloads.value = await cachedModels().catch(() => []);
}

export async function deleteDownload(name: string): Promise<void> {
  await deleteModel(name);
  await listDownloads();
}

export async function unloadModel(): Promise<void> {
  modelState.value = { step: "none" };
  await python.call("models.unload", {});
}

/** Returns the loaded model's name, or null if the user declined or cancelled. */
export async function ensureModel(signal: AbortSignal): Promise<string | null> {
  const source = chosenModel.value;
  const current = modelState.value;
  if (current.step === "ready" && current.source === source) return current.plan.name;
  const { name, files } = typeof source === "string" ? { name: source, files: undefined } : source;
  try {
    modelState.value = { step: "checking" };
    const patience = { files, signal, seconds: INSPECT_SECONDS, subject: name };
    const inspect = () => callWithin("models.inspect", { name, site: site.href }, patience);
    let plan = await inspect();
    // Firefox grants 10 GiB, and more once the user has agreed to persistent storage.
    const lacksRoom = plan.obstacle?.includes("room to store");
    if (lacksRoom && (await unlessAborted(persist(), signal))) plan = await inspect();
    if (plan.obstacle) throw new Error(plan.obstacle);
    if ((plan.download_size ?? Infinity) >= LARGE_DOWNLOAD && !(await ask(plan, signal))) {
      await unloadModel();
      return null;
    }
    // Without this, a browser that is short of space may throw the download away.
    if (plan.download_size) void persist();
    const onEvent = (done: number) => (modelState.value = { step: "loading", plan, done });
    onEvent(0);
    await callWithin("models.load", {}, { signal, onEvent, seconds: LOAD_SECONDS, subject: name });
    modelState.value = { step: "ready", plan, source };
    return plan.name;
  } catch (error) {
    unloadModel().catch(() => undefined);
    if (signal.aborted) return null;
    modelState.value = { step: "failed" };
    throw error;
  } finally {
    void listDownloads();
  }
}

function ask(plan: InspectedModel, signal: AbortSignal): Promise<boolean> {
  return new Promise((answer) => {
    modelState.value = { step: "asking", plan, answer };
    signal.addEventListener("abort", () => answer(false));
  });
}
