// harmony.js. Its other half is harmony/browser/page/embed.py.

import { PythonClient } from "../runtime/client";
import * as is from "./arguments";
import type { HarmonyEncoding, LoadOptions, Source, StreamEvent } from "./harmony";

const PARSE_OPTIONS = {
  role: is.oneOf("assistant", "user", "system", "developer", "tool"),
  tools: is.NAMES,
};

export async function loadHarmonyEncoding(options: LoadOptions = {}): Promise<HarmonyEncoding> {
  const loadOptions = { dialect: is.TEXT, schemas: is.TEXT, onProgress: is.FUNCTION };
  // openai-harmony's takes the encoding's name here, and there is only one.
  if ((options as unknown) !== "HarmonyGptOss")
    is.checkOptions("loadHarmonyEncoding", options, loadOptions);
  const { dialect = "reference", schemas = "full", onProgress } = options;
  const client = new PythonClient(new URL(".", import.meta.url), (status) => {
    if (status.state === "loading") onProgress?.(status.fraction, status.step);
    if (status.state === "ready") onProgress?.(1, "Ready");
  });
  const call = <Result>(method: string, params: object) =>
    client.call<Result>(`embed.${method}`, params);
  const close = () => client.stop("This encoding was closed.");
  let lastStream = 0;

  await call("check", { dialect, schemas }).catch((error: unknown) => {
    close();
    throw error;
  });
  return {
    async render(conversation, options = {}) {
      is.check("render: conversation", conversation, is.OBJECT, is.TEXT);
      is.checkOptions("render", options, { mode: is.TEXT });
      const text = typeof conversation === "string" ? conversation : JSON.stringify(conversation);
      return call("render", { text, mode: options.mode ?? "completion", dialect, schemas });
    },
    async parse(output, options = {}) {
      is.check("parse: output", output, is.TEXT, is.IDS);
      is.checkOptions("parse", options, PARSE_OPTIONS);
      return call("parse", { output: plain(output), role: options.role, tools: options.tools });
    },
    async encode(text, options = {}) {
      is.check("encode: text", text, is.TEXT);
      is.checkOptions("encode", options, { allowSpecial: is.BOOLEAN });
      return call("encode", { text, special: options.allowSpecial ?? false });
    },
    async decode(tokens) {
      is.check("decode: tokens", tokens, is.IDS);
      return call("decode", { tokens: plain(tokens) });
    },
    async *stream(source, options = {}) {
      const chunks = isResponse(source) ? source.body : source;
      is.check("stream: chunks", chunks, is.ITERABLE);
      is.checkOptions("stream", options, PARSE_OPTIONS);
      if (isResponse(source) && !source.ok) {
        const said = (await source.text()).slice(0, 300);
        is.refuse(`stream: the server answered ${source.status}. ${said}`);
      }
      const stream = ++lastStream;
      const feed = (params: object) => call<StreamEvent[]>("feed_stream", { stream, ...params });
      const decoder = new TextDecoder();
      await call("open_stream", { stream, role: options.role, tools: options.tools });
      try {
        for await (const chunk of iterate(chunks as Source)) {
          is.check("stream: each chunk", chunk, is.TEXT, is.ID, is.IDS, is.BYTES);
          yield* await (is.BYTES[1](chunk)
            ? feed({ body: decoder.decode(chunk as BufferSource, { stream: true }) })
            : feed({ chunk: plain(chunk) }));
        }
        yield* await feed({ body: decoder.decode(), is_last: true });
      } finally {
        call("close_stream", { stream }).catch(() => undefined);
      }
    },
    close,
  };
}

const isResponse = (source: unknown): source is Response => source instanceof Response;

/** Not every browser can iterate over a stream. */
async function* iterate(source: Source): AsyncGenerator {
  if (!(source instanceof ReadableStream)) {
    yield* source instanceof Uint8Array ? [source] : (source as AsyncIterable<unknown>);
    return;
  }
  const reader = source.getReader();
  try {
    for (let piece; !(piece = await reader.read()).done;) yield piece.value;
  } finally {
    reader.cancel().catch(() => undefined);
  }
}

/** Token ids often come in typed arrays, which JSON would write as objects, or as BigInts. */
function plain(value: unknown): unknown {
  if (typeof value === "object") return Array.from(value as ArrayLike<unknown>, Number);
  return typeof value === "bigint" ? Number(value) : value;
}
