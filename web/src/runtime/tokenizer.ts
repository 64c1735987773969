// harmony-tokenizer.js: tiktoken as WebAssembly, for harmony/bpe/wasm.py, which has the vocabulary.

import { init, Tiktoken } from "tiktoken/lite/init";

/** `spellings` is each token's bytes as Latin-1, in rank order, with `separator` between them. */
export async function load(spellings: string, separator: string, pattern: string) {
  const response = await fetch(new URL(BUILD.tiktoken, import.meta.url));
  const binary = await response.arrayBuffer();
  await init((imports) => WebAssembly.instantiate(binary, imports));
  // tiktoken's short form: a mark, the first rank, and then the tokens.
  const ranks = `! 0 ${spellings.split(separator).map(btoa).join(" ")}`;
  const tiktoken = new Tiktoken(ranks, {}, pattern);
  // Bytes leave Python far faster than a string does.
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return (utf8: Uint8Array) => tiktoken.encode_ordinary(decoder.decode(utf8));
}
