// harmony.js. Its other half is harmony/browser/page/embed.py.

import { PythonClient } from "../runtime/client";
import { DEFAULT_SWITCHES, type Methods } from "../runtime/messages";
import * as is from "./arguments";
import type { HarmonyEncoding, LoadOptions, ParseResult, Source, StreamEvent } from "./harmony";

const PARSE_OPTIONS = {
  role: is.oneOf("assistant", "user", "system", "developer", "tool"),
  tools: is.NAMES,
};

export async function loadHarmonyEncoding(options: LoadOptions = {}): Promise<HarmonyEncoding> {
  const loadOptions = { dialect: is.TEXT, schemas: is.TEXT, onProgress: is.FUNCTION };
  // openai-harmony's takes the encoding's name here, and there is only one.
  if ((options as unknown) !== "HarmonyGptOss")
    is.checkOptions("loadHarmonyEncoding", options, loadOptions);
  const { onProgress } = options;
  const switches = {
    dialect: options.dialect ?? DEFAULT_SWITCHES.dialect,
    schemas: options.schemas ?? DEFAULT_SWITCHES.schemas,
  };
  const client = new PythonClient(new URL(".", import.meta.url), (status) => {
    if (status.state === "loading") onProgress?.(status.fraction, status.step);
    if (status.state === "ready") onProgress?.(1, "Ready");
  });
  const close = () => client.stop("This encoding was closed.");
  let lastStream = 0;

  await client.call("embed.check", { switches }).catch((error: unknown) => {
    close();
    throw error;
  });
  return {
    async render(conversation, options = {}) {
      is.check("render: conversation", conversation, is.OBJECT, is.TEXT);
      is.checkOptions("render", options, { mode: is.TEXT });
      const text = typeof conversation === "string" ? conversation : JSON.stringify(conversation);
      return client.call("embed.render", {
        text,
        mode: options.mode ?? DEFAULT_SWITCHES.mode,
        switches,
      });
    },
    async parse(output, options = {}) {
      is.check("parse: output", output, is.TEXT, is.IDS);
      is.checkOptions("parse", options, PARSE_OPTIONS);
      const params = {
        output: typeof output === "string" ? output : plainIds(output),
        role: options.role,
        tools: options.tools,
      };
      return (await client.call("embed.parse", params)) as unknown as ParseResult;
    },
    async encode(text, options = {}) {
      is.check("encode: text", text, is.TEXT);
      is.checkOptions("encode", options, { allowSpecial: is.BOOLEAN });
      return client.call("embed.encode", { text, special: options.allowSpecial ?? false });
    },
    async decode(tokens) {
      is.check("decode: tokens", tokens, is.IDS);
      return client.call("embed.decode", { tokens: plainIds(tokens) });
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
      const feed = async (params: Omit<Methods["embed.feed_stream"]["params"], "stream">) =>
        (await client.call("embed.feed_stream", { stream, ...params })) as StreamEvent[];
      const decoder = new TextDecoder();
      await client.call("embed.open_stream", { stream, role: options.role, tools: options.tools });
      try {
        for await (const chunk of iterate(chunks as Source)) {
          is.check("stream: each chunk", chunk, is.TEXT, is.ID, is.IDS, is.BYTES);
          yield* await (is.BYTES[1](chunk)
            ? feed({ body: decoder.decode(chunk as BufferSource, { stream: true }) })
            : feed({ chunk: plainChunk(chunk) }));
        }
        yield* await feed({ body: decoder.decode(), is_last: true });
      } finally {
        client.call("embed.close_stream", { stream }).catch(() => undefined);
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
const plainIds = (ids: ArrayLike<unknown>) => Array.from(ids, Number);

function plainChunk(chunk: unknown): string | number | number[] {
  if (typeof chunk === "string") return chunk;
  return typeof chunk === "object" ? plainIds(chunk as ArrayLike<unknown>) : Number(chunk);
}
