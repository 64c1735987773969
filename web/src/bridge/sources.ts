// Where a model's files come from: a folder that the user picked, or a server behind our cache.

import { describe, type Files } from "../runtime/protocol";
import { baseUrl, cacheName, canCache, HUB } from "./model-cache";

export interface FileInfo {
  /** Null when the server does not say. */
  bytes: number | null;
  local: boolean;
}

export interface Source {
  /** Null when there is no such file. */
  stat(file: string): Promise<FileInfo | null>;
  /** Whether a file can be had with no network. */
  isLocal(file: string): Promise<boolean>;
  /** Reads a file without keeping it. */
  peek(file: string): Promise<Response>;
  /** Reads a file and keeps it, reporting the size of each piece that is downloaded. */
  open(file: string, onBytes: (bytes: number) => void): Promise<Response>;
}

export function folderSource(files: Files): Source {
  // The model may sit in a subfolder of the one that was picked.
  const configs = [...files.keys()].filter((path) => /(^|\/)config\.json$/.test(path));
  const root = configs.sort((a, b) => a.length - b.length)[0]?.slice(0, -"config.json".length);
  const find = (file: string) => files.get((root ?? "") + file);
  const read = (file: string) => Promise.resolve(new Response(find(file)));
  return {
    stat(file) {
      const blob = find(file);
      return Promise.resolve(blob ? { bytes: blob.size, local: true } : null);
    },
    isLocal: (file) => Promise.resolve(find(file) !== undefined),
    peek: read,
    open: read,
  };
}

export function serverSource(name: string): Source {
  const base = baseUrl(name);
  const kept = async (file: string) =>
    canCache ? caches.match(base + file, { cacheName: cacheName(name) }) : undefined;

  async function request(file: string, method: string): Promise<Response | null> {
    const response = await fetch(base + file, { method, cache: "no-store" }).catch(() => {
      const remedy = base.startsWith(HUB)
        ? "Check the connection and try again, or run it another way."
        : "Check the address and the connection; " +
          `a server of your own must allow requests from ${location.origin} (CORS).`;
      throw new Error(`${base + file} could not be reached. ${remedy}`);
    });
    // The hub answers 401 for a model that does not exist, and some hosts answer with a web page.
    const isPage = response.headers.get("Content-Type")?.startsWith("text/html");
    if ([401, 403, 404].includes(response.status) || (response.ok && isPage)) return null;
    if (response.ok) return response;
    throw new Error(`${base + file} answered with status ${response.status}. Try again later.`);
  }

  async function get(file: string): Promise<Response> {
    const response = await request(file, "GET");
    if (!response) throw new Error(`${base + file} is missing. Check the model's address.`);
    return response;
  }

  async function download(file: string, onBytes: (bytes: number) => void): Promise<Response> {
    const response = await get(file);
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(piece, controller) {
        onBytes(piece.length);
        controller.enqueue(piece);
      },
    });
    const counted = new Response(response.body?.pipeThrough(counter), response);
    if (!canCache) return counted;
    try {
      // A file enters the cache whole or not at all, and never passes through memory whole.
      await (await caches.open(cacheName(name))).put(base + file, counted);
    } catch (error) {
      const remedy =
        error instanceof Error && error.name === "QuotaExceededError"
          ? "The browser's storage is full: free some disk space or delete another model."
          : "Try again: the files that are complete are kept. " +
            "A private window cannot store a large file; use an ordinary one.";
      throw new Error(`The download of ${file} stopped (${describe(error)}). ${remedy}`, {
        cause: error,
      });
    }
    return (await kept(file)) ?? get(file);
  }

  return {
    async stat(file) {
      const local = await kept(file);
      const response = local ?? (await request(file, "HEAD"));
      const length = response?.headers.get("Content-Length");
      return response && { bytes: length ? Number(length) : null, local: local !== undefined };
    },
    isLocal: async (file) => (await kept(file)) !== undefined,
    peek: async (file) => (await kept(file)) ?? get(file),
    open: async (file, onBytes) => (await kept(file)) ?? download(file, onBytes),
  };
}
