// bridge.js: a worker that holds one transformers.js model for harmony/browser/bridge.py.

import type { PreTrainedModel, PreTrainedTokenizer } from "@huggingface/transformers";
import { describe, type Files, type Reply, type Request } from "../runtime/protocol";
import { generate, type Job, type Score } from "./generate";
import { loadLibrary, MODEL_ID, serveFiles, type Library } from "./library";
import { cachedModels, deleteModel } from "./model-cache";
import { makePlan, type Plan, type Wishes } from "./plan";
import { folderSource, serverSource, type Source } from "./sources";

interface Call {
  files: Files | undefined;
  signal: AbortSignal;
  emit: (event: unknown) => void;
}

interface Loaded {
  library: Library;
  model: PreTrainedModel;
  tokenizer: PreTrainedTokenizer | null;
}

const PROGRESS_MS = 100;

let planned: { library: Library; source: Source; plan: Plan } | undefined;
let loaded: Loaded | undefined;

function need<T>(value: T | null | undefined): T {
  if (!value) throw new Error("The bridge was called out of order.");
  return value;
}

const ownTokenizer = () => need(need(loaded).tokenizer);

async function load(emit: Call["emit"]): Promise<void> {
  const { library, source, plan } = need(planned);
  let done = 0;
  const onBytes = (bytes: number) => (done += bytes);
  const reporting = setInterval(() => emit(done), PROGRESS_MS);
  let failure: unknown;
  serveFiles(library, async (file) => {
    if (!plan.files.includes(file)) return new Response(null, { status: 404 });
    try {
      return await source.open(file, onBytes);
    } catch (error) {
      throw (failure = error);
    }
  });
  try {
    const options = { device: plan.device, dtype: plan.dtype };
    const model = await library.AutoModelForCausalLM.from_pretrained(MODEL_ID, options);
    const tokenizer = plan.harmony ? null : await library.AutoTokenizer.from_pretrained(MODEL_ID);
    if (tokenizer && plan.files.includes("chat_template.jinja")) {
      tokenizer.chat_template = await (await source.open("chat_template.jinja", onBytes)).text();
    }
    loaded = { library, model, tokenizer };
    emit(done);
  } catch (error) {
    const remedy = "If its files are damaged, delete the download and load it again.";
    throw failure ? (failure as Error) : explain("The model could not be loaded", error, remedy);
  } finally {
    clearInterval(reporting);
  }
}

function explain(what: string, error: unknown, remedy: string): Error {
  const cause = describe(error).trim().replace(/\.$/, "");
  // ONNX Runtime throws a bare number, the address of a C++ exception, when its heap is full.
  if (typeof error === "number" || /memory|alloc|device.*lost/i.test(cause)) {
    remedy =
      "This machine does not seem to have the memory for it. Close other tabs, " +
      "choose a smaller model, or use the native worker (harmony serve).";
  }
  return new Error(`${what} (${cause}). ${remedy}`);
}

const methods = {
  async plan(wishes: Wishes, { files }: Call) {
    const library = await loadLibrary();
    const source = files ? folderSource(files) : serverSource(wishes.name);
    planned = { library, source, plan: await makePlan(library, source, wishes) };
    return planned.plan;
  },

  load: (_: object, { emit }: Call) => load(emit),

  // For a model that does not speak Harmony: its own template and vocabulary.
  apply_template: ({ messages }: { messages: { role: string; content: string }[] }) =>
    ownTokenizer().apply_chat_template(messages, { add_generation_prompt: true, tokenize: false }),

  encode: ({ text }: { text: string }) =>
    ownTokenizer().encode(text, { add_special_tokens: false }),

  control_tokens() {
    const { added_tokens = [] } = ownTokenizer()._tokenizerJSON as {
      added_tokens?: { content: string; special: boolean }[];
    };
    return added_tokens.filter(({ special }) => special).map(({ content }) => content);
  },

  /**
   * An event tells how much of the prompt is `read`, or has ids and, if they are not Harmony's,
   * their text. The result counts the ids.
   */
  async generate(job: Omit<Job, "ownTemperature" | "signal" | "onRead" | "onTokens">, call: Call) {
    const { library, model, tokenizer } = need(loaded);
    const pieces: string[] = [];
    const spelt = ([token, logprob]: Score) => [tokenizer?.decode([token]) ?? token, logprob];
    function send(tokens: number[], scores: Score[][] = []): void {
      const logprobs = scores.map((row) => row.map(spelt));
      call.emit({ tokens, text: pieces.splice(0).join(""), logprobs });
    }
    const text =
      tokenizer &&
      new library.TextStreamer(tokenizer, {
        skip_prompt: true,
        skip_special_tokens: true,
        callback_function: (piece: string) => pieces.push(piece),
      });
    text?.put([[]]); // It takes its first input for the prompt.
    let count = 0;
    const onTokens = (tokens: number[], scores: Score[][]) => {
      count += tokens.length;
      if (text) for (const token of tokens) text.put([[BigInt(token)]]);
      send(tokens, scores);
    };
    // gpt-oss is made for 1. Another model is greedy unless its config says that it samples.
    const unstated = tokenizer ? 0 : 1;
    const own = model.generation_config;
    const ownTemperature = own?.do_sample ? own.temperature : unstated;
    const onRead = (read: number) => call.emit({ read });
    await generate(library, model, {
      ...job,
      ownTemperature,
      signal: call.signal,
      onRead,
      onTokens,
    }).catch((error: unknown) => {
      throw explain("The model failed", error, "Load it again, or use the native worker.");
    });
    text?.end();
    if (pieces.length) send([]);
    return count;
  },

  cached: cachedModels,
  delete: ({ name }: { name: string }) => deleteModel(name),
};

const running = new Map<number, AbortController>();
let queue = Promise.resolve();

self.addEventListener("message", ({ data }: MessageEvent<Request>) => {
  const { id } = data;
  if ("cancel" in data) {
    running.get(id)?.abort();
    return;
  }
  const reply = (kind: Reply["kind"], payload: unknown) =>
    self.postMessage({ id, kind, json: JSON.stringify(payload ?? null) } satisfies Reply);
  const controller = new AbortController();
  running.set(id, controller);
  const call = { files: data.files, signal: controller.signal, emit: reply.bind(null, "event") };
  // One at a time: a model has one session and one random generator.
  queue = queue
    .then(
      () =>
        methods[data.method as keyof typeof methods](
          JSON.parse(data.params) as never,
          call,
        ) as unknown,
    )
    .then(
      (result) => reply("result", result),
      (error: unknown) => reply("error", { message: describe(error) }),
    )
    .finally(() => running.delete(id));
});
