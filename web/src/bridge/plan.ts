// What loading a model would take, worked out before anything large is downloaded.

import type { DataType, PretrainedConfig } from "@huggingface/transformers";
import { formatBytes } from "../format";
import { freeStorage } from "../storage";
import { findAdapter } from "./gpu";
import { MODEL_ID, type Library } from "./library";
import { canCache } from "./model-cache";
import type { FileInfo, Source } from "./sources";

export type Device = "webgpu" | "wasm";

export interface Wishes {
  name: string;
  device?: Device | null;
  dtype?: DataType | null;
}

export interface Plan {
  device: Device;
  dtype: DataType;
  harmony: boolean;
  context_length: number | null;
  files: string[];
  size: number;
  /** Null when the server does not tell a file's size. */
  download_size: number | null;
  /** Why this machine cannot run the model, if it cannot. */
  obstacle: string | null;
}

// Smallest first among those that each device runs well.
const DTYPES: Record<Device, DataType[]> = {
  webgpu: ["q4f16", "q4", "fp16", "fp32", "q8"],
  wasm: ["q8", "q4", "int8", "uint8", "fp32", "fp16", "q4f16"],
};
const HARMONY_VOCABULARY_SIZE = 201_088;
const TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json"];
const OPTIONAL_FILES = ["generation_config.json", "chat_template.jinja"];
// WebAssembly addresses 4 GiB, and the weights are in it twice while they load.
const MAX_WASM_BYTES = 2e9;
// Chromium may report no more than 10 GiB of free storage, whatever it would really grant.
// Firefox's 10 GiB are real, until the user lets the site keep its data.
const REPORTED_QUOTA_CAP = "userAgentData" in navigator ? 10e9 : Infinity;
const ALTERNATIVE = "Choose a smaller model, or run this one in the native worker (harmony serve).";

export async function makePlan(library: Library, source: Source, wishes: Wishes): Promise<Plan> {
  const config = await readConfig(source, wishes.name);
  const adapter = await findAdapter();
  if (wishes.device === "webgpu" && !adapter) {
    throw new Error('This browser offers no WebGPU. Leave the device out, or choose "wasm".');
  }
  const device = wishes.device ?? (adapter && !adapter.isSoftware ? "webgpu" : "wasm");
  const runs = (dtype: DataType) =>
    device === "wasm" || !dtype.endsWith("16") || adapter?.features.has("shader-f16");
  const dtypes = wishes.dtype ? [wishes.dtype] : DTYPES[device];
  const variants = await Promise.all(
    [...dtypes.filter(runs), ...dtypes.filter((dtype) => !runs(dtype))].map(async (dtype) => {
      const options = { config, dtype, device };
      const files = await library.ModelRegistry.get_model_files(MODEL_ID, options);
      return { dtype, files, graph: files.find((file) => file.endsWith(".onnx")) ?? "" };
    }),
  );
  const variant =
    (await first(variants, ({ graph }) => source.isLocal(graph))) ??
    (await first(variants, ({ graph }) => source.stat(graph)));
  if (!variant) {
    throw new Error(
      `${wishes.name} has no ONNX weights, such as ${variants[0]?.graph ?? "onnx/model.onnx"}. ` +
        "Choose a build for transformers.js, or run this one in the native worker.",
    );
  }

  const facts = config as unknown as Record<string, unknown>;
  const harmony = facts.model_type === "gpt_oss" || facts.vocab_size === HARMONY_VOCABULARY_SIZE;
  const wanted = harmony ? variant.files : [...variant.files, ...TOKENIZER_FILES];
  if (!harmony) wanted.push("chat_template.jinja");
  const found = await statAll(source, wanted, wishes.name);
  const infos = [...found.values()];
  const missing = infos.filter((info) => !info.local);
  const total = (some: FileInfo[]) => some.reduce((sum, info) => sum + (info.bytes ?? 0), 0);
  const halfFloats = runs(variant.dtype)
    ? null
    : `This model needs 16-bit floats, which this GPU does not offer to the browser. ${ALTERNATIVE}`;
  return {
    device,
    dtype: variant.dtype,
    harmony,
    context_length: Number(facts.max_position_embeddings) || null,
    files: [...found.keys()],
    size: total(infos),
    download_size: missing.some((info) => info.bytes === null) ? null : total(missing),
    obstacle: halfFloats ?? (await findObstacle(device, total(infos), total(missing))),
  };
}

async function readConfig(source: Source, name: string): Promise<PretrainedConfig> {
  if (!(await source.stat("config.json"))) {
    throw new Error(
      `${name} has no config.json. Check the name, that the model is public, ` +
        "and that it is a folder with config.json and onnx/ in it.",
    );
  }
  const response = await source.peek("config.json");
  const config: unknown = await response.json().catch(() => null);
  if (typeof config !== "object" || config === null || !("model_type" in config)) {
    throw new Error(`The config.json of ${name} is not a model's: it names no model_type.`);
  }
  return config as PretrainedConfig;
}

async function statAll(source: Source, files: string[], name: string) {
  const found = new Map<string, FileInfo>();
  await Promise.all(
    files.map(async (file) => {
      const optional = OPTIONAL_FILES.includes(file);
      // A model that is already here must load offline, where optional files cannot be asked for.
      const info = await (optional ? source.stat(file).catch(() => null) : source.stat(file));
      if (info) found.set(file, info);
      else if (!optional) throw new Error(`${name} lacks ${file}. Use a complete copy of it.`);
    }),
  );
  return found;
}

async function findObstacle(device: Device, size: number, toStore: number): Promise<string | null> {
  const model = `This model takes ${formatBytes(size)}`;
  if (device === "wasm" && size > MAX_WASM_BYTES) {
    return (
      `${model}. Without WebGPU, this browser can hold ${formatBytes(MAX_WASM_BYTES)} at most. ` +
      ALTERNATIVE
    );
  }
  // Browsers round memory to a power of two, and some report 8 GiB for anything more.
  const gibibytes = (navigator as { deviceMemory?: number }).deviceMemory;
  if (gibibytes && gibibytes !== 8 && size > gibibytes * 2 ** 30) {
    return `${model}, and this machine has about ${gibibytes} GB of memory. ${ALTERNATIVE}`;
  }
  const free = canCache ? await freeStorage() : undefined;
  if (free !== undefined && free < Math.min(toStore, REPORTED_QUOTA_CAP)) {
    return (
      `${model}, and the browser has room to store ${formatBytes(free)}. ` +
      "Allow this site persistent storage, free some disk space, delete another model, " +
      "or leave private browsing."
    );
  }
  return null;
}

async function first<T>(items: T[], test: (item: T) => Promise<unknown>): Promise<T | undefined> {
  for (const item of items) if (await test(item)) return item;
  return undefined;
}
