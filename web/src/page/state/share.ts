// Share links: "#share=" and then base64url(zlib(JSON)) of a stored draft, which has the version.
// The fragment never reaches a server, and zlib's checksum tells a link that was cut or changed.

import { formatBytes, formatNumber } from "../../format";
import { describe } from "../../runtime/protocol";
import { fromShared, toShared, type Draft } from "./draft";

const PREFIX = "#share=";
/** Firefox refuses a URL past 1,048,576 characters. */
export const MAX_LINK_CHARACTERS = 1_000_000;
export const MAX_SHARED_BYTES = 16_000_000;

export const isShareFragment = (fragment: string) => fragment.startsWith(PREFIX);

export async function toFragment(draft: Draft): Promise<string> {
  const json = new Blob([JSON.stringify(toShared(draft))]);
  const remedy = "Export it as Harmony JSON and send the file.";
  if (json.size > MAX_SHARED_BYTES) {
    const [size, limit] = [formatBytes(json.size), formatBytes(MAX_SHARED_BYTES)];
    throw new Error(
      `This conversation takes ${size}, and a link holds ${limit} at most. ${remedy}`,
    );
  }
  const packed = await readAll(json.stream().pipeThrough(new CompressionStream("deflate")));
  const fragment = PREFIX + toBase64Url(new Uint8Array(await packed.arrayBuffer()));
  if (fragment.length > MAX_LINK_CHARACTERS) {
    const [size, limit] = [formatNumber(fragment.length), formatNumber(MAX_LINK_CHARACTERS)];
    throw new Error(`This link would have ${size} characters; the limit is ${limit}. ${remedy}`);
  }
  return fragment;
}

export async function fromFragment(fragment: string): Promise<Draft> {
  try {
    return fromShared(await unpack(fragment));
  } catch (error) {
    throw new Error(`This link ${describe(error)}. Ask for a new link, or for the file.`, {
      cause: error,
    });
  }
}

class TooLarge extends Error {}

async function unpack(fragment: string): Promise<unknown> {
  if (fragment.length > MAX_LINK_CHARACTERS) {
    throw new Error(`is longer than the limit of ${formatNumber(MAX_LINK_CHARACTERS)} characters`);
  }
  try {
    // Mail and chat programs wrap long links, and take the sentence's punctuation along.
    const text = decodeURIComponent(fragment.slice(PREFIX.length)).replace(/[\s.,;:!?)\]>"']/g, "");
    const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
    const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
    const json = await readAll(inSlices(bytes).pipeThrough(new DecompressionStream("deflate")));
    return JSON.parse(await json.text());
  } catch (error) {
    const fault = error instanceof TooLarge ? error.message : "was cut short or changed on its way";
    throw new Error(fault, { cause: error });
  }
}

/** A slice can grow a thousandfold, so small ones let the size limit act early. */
function inSlices(bytes: Uint8Array<ArrayBuffer>): ReadableStream<BufferSource> {
  let start = 0;
  return new ReadableStream({
    pull(controller) {
      if (start < bytes.length) controller.enqueue(bytes.subarray(start, (start += 4096)));
      else controller.close();
    },
  });
}

async function readAll(stream: ReadableStream<Uint8Array<ArrayBuffer>>): Promise<Blob> {
  const reader = stream.getReader();
  const pieces = [];
  let size = 0;
  for (let piece; !(piece = await reader.read()).done;) {
    if ((size += piece.value.length) > MAX_SHARED_BYTES) {
      await reader.cancel();
      throw new TooLarge(`unpacks to more than the limit of ${formatBytes(MAX_SHARED_BYTES)}`);
    }
    pieces.push(piece.value);
  }
  return new Blob(pieces);
}

function toBase64Url(bytes: Uint8Array): string {
  const binary = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  return btoa(binary).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
