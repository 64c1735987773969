// One reply from a loaded model.

import type { DynamicCache, PreTrainedModel, Tensor } from "@huggingface/transformers";
import type { Library } from "./library";

/** The fields of Python's `Sampling`. One that is left out is the model's to choose. */
export interface Sampling {
  max_tokens: number;
  temperature?: number;
  top_p?: number;
  top_k?: number;
  repetition_penalty?: number;
  seed?: number;
}

export interface Job {
  prompt: number[];
  sampling: Sampling;
  ownTemperature: number;
  /** Left out, the model's own. */
  stop_tokens?: number[];
  /** With a number, each token is scored, and so are that many of the likeliest in its place. */
  logprobs?: number | null;
  signal: AbortSignal;
  /** Gets how many tokens of a long prompt have been read. */
  onRead(count: number): void;
  /** Gets the first token at once, and then whatever has come since the last call. */
  onTokens(tokens: number[], scores: Score[][]): void;
}

export type Score = [token: number, logprob: number];

// As often as the page draws. A faster model sends several tokens at a time, which costs less.
const BATCH_MS = 80;
const DEFAULT_TOP_K = 50;
// 256 MiB of 32-bit floats.
const MAX_LOGITS = 2 ** 26;
const MAX_CHUNK = 512;

export async function generate(library: Library, model: PreTrainedModel, job: Job): Promise<void> {
  const { prompt, sampling } = job;
  const { temperature = job.ownTemperature, top_p = 1, repetition_penalty, seed } = sampling;
  const top_k = sampling.top_k ?? model.generation_config?.top_k ?? DEFAULT_TOP_K;
  const interrupt = new library.InterruptableStoppingCriteria();
  if (job.signal.aborted) return;
  job.signal.addEventListener("abort", () => interrupt.interrupt());
  const random = library.random as { seed(value?: number): void };
  random.seed(seed === undefined ? undefined : Math.abs(seed % 2 ** 32));

  let batch: number[] = [];
  const scores: Score[][] = [];
  let logits: Float32Array | undefined;
  let lastSent = -Infinity;
  let seenPrompt = false;
  const send = () => {
    if (batch.length) job.onTokens(batch, scores.splice(0));
    batch = [];
    lastSent = performance.now();
  };
  const streamer = {
    put([tokens = []]: bigint[][]) {
      if (seenPrompt) batch.push(...tokens.map(Number));
      if (seenPrompt && logits) scores.push(score(logits, Number(tokens[0]), job.logprobs ?? 0));
      seenPrompt = true;
    },
    end: send,
  };

  // On WebAssembly the library never returns to the event loop, so a Stop would never arrive.
  const forward = model.forward.bind(model);
  model.forward = async (inputs): Promise<unknown> => {
    if (batch.length && performance.now() - lastSent >= BATCH_MS) {
      send();
      await nextTask();
    }
    const outputs = (await forward(inputs)) as { logits: Tensor };
    // A copy, since the temperature and the filters change them in place.
    if (typeof job.logprobs === "number") {
      logits = (outputs.logits.slice(null, -1, null).to("float32").data as Float32Array).slice();
    }
    return outputs;
  };

  const filters = new library.LogitsProcessorList();
  if (temperature > 0 && top_p < 1) {
    const filter = new library.LogitsProcessor();
    filter._call = (_, logits: Tensor) => {
      keepNucleus(logits.data as Float32Array, top_p, top_k);
      return logits;
    };
    filters.push(filter);
  }

  const cache = new library.DynamicCache();
  try {
    await readInChunks(library, model, job, cache);
    await model.generate({
      ...inputsFor(library, prompt, cache),
      max_new_tokens: sampling.max_tokens,
      do_sample: temperature > 0,
      temperature,
      top_k,
      repetition_penalty,
      eos_token_id: job.stop_tokens,
      logits_processor: filters,
      stopping_criteria: interrupt,
      streamer,
    } as Record<string, unknown>);
  } finally {
    model.forward = forward;
    send();
    await cache.dispose();
  }
}

/** The chosen token's logprob, and then those of the `count` likeliest. */
function score(logits: Float32Array, chosen: number, count: number): Score[] {
  const best = logits.reduce((a, b) => (a > b ? a : b));
  const total = best + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - best), 0));
  const top: Score[] = [];
  logits.forEach((logit, token) => {
    if (!count || logit <= (top[count - 1]?.[1] ?? -Infinity)) return;
    top[Math.min(top.length, count - 1)] = [token, logit];
    top.sort(([, a], [, b]) => b - a);
  });
  const own: Score = [chosen, logits[chosen] ?? -Infinity];
  return [own, ...top].map(([token, logit]) => [token, logit - total]);
}

function inputsFor(library: Library, tokens: number[], past_key_values: DynamicCache) {
  const shape = [1, tokens.length];
  const input_ids = new library.Tensor("int64", BigInt64Array.from(tokens, BigInt), shape);
  return { input_ids, attention_mask: library.ones(shape), past_key_values };
}

interface Session {
  inputNames: string[];
  outputMetadata: { name: string; shape?: (number | string)[] }[];
}

/**
 * Unless its graph can be told otherwise, a model gives logits for every token that it is fed: for
 * gpt-oss, 8 GB on a prompt of 10,000. And nothing can stop it, or tell how far it is, until it has
 * read them all. So all but the end of the prompt goes in a chunk at a time.
 */
async function readInChunks(
  library: Library,
  model: PreTrainedModel,
  job: Job,
  cache: DynamicCache,
) {
  const session = (model.sessions as Record<string, Session | undefined>).model;
  const [, length, width] = session?.outputMetadata.find((o) => o.name === "logits")?.shape ?? [];
  const keepsFew = length === 1 || session?.inputNames.includes("num_logits_to_keep");
  const fitting = Math.ceil(MAX_LOGITS / (typeof width === "number" ? width : 2 ** 18));
  const chunk = keepsFew ? MAX_CHUNK : Math.min(MAX_CHUNK, fitting);
  if (job.prompt.length > chunk) job.onRead(0);
  for (let end = chunk; end < job.prompt.length; end += chunk) {
    const inputs = inputsFor(library, job.prompt.slice(0, end), cache);
    await model.generate({ ...inputs, max_new_tokens: 1, do_sample: false });
    job.onRead(end);
    await nextTask();
    job.signal.throwIfAborted();
  }
}

/** Top-p among the top k, in place. transformers.js accepts `top_p` but does not apply it. */
export function keepNucleus(logits: Float32Array, topP: number, topK: number): void {
  const best = logits.reduce((a, b) => (a > b ? a : b));
  // Tokens this far behind hold too little, even all together, to be worth sorting.
  const contenders = logits.filter((logit) => logit > best - 24);
  const ranked = contenders.sort().reverse();
  const kept = topK > 0 ? ranked.subarray(0, topK) : ranked;
  let wanted = topP * kept.reduce((sum, logit) => sum + Math.exp(logit - best), 0);
  const lowest = kept.find((logit) => (wanted -= Math.exp(logit - best)) <= 0) ?? -Infinity;
  logits.forEach((logit, index) => {
    if (logit < lowest) logits[index] = -Infinity;
  });
}

const channel = new MessageChannel();

/** Like `setTimeout(0)`, without the 4 ms that browsers add to it. */
function nextTask(): Promise<unknown> {
  return new Promise((resolve) => {
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(null);
  });
}
