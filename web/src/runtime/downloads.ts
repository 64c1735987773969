// Starts every download that Python needs at once, and watches each one. Left alone, Pyodide
// fetches them in turn, reports no progress, and waits for ever when its WebAssembly is missing.

import { describe } from "./protocol";

const WASM = "application/wasm";
const browserFetch = self.fetch.bind(self);

export interface Downloads {
  /** Settles when every file has arrived whole, or at the first fault. */
  done: Promise<unknown>;
  /** Gives `fetch` back to the browser. */
  release(): void;
}

export function startDownloads(
  site: URL,
  paths: string[],
  onProgress: (fraction: number) => void,
): Downloads {
  const files = Object.entries(BUILD.sizes).filter(([path]) => paths.includes(path));
  const total = files.reduce((sum, [, size]) => sum + size, 0);
  const started = new Map<string, Promise<Response>>();
  let received = 0;

  async function download(url: string, size: number): Promise<void> {
    const pending = browserFetch(url).then(checked);
    started.set(url, pending);
    const reader = (await pending).clone().body?.getReader();
    let length = 0;
    for (let piece; (piece = await reader?.read()) && !piece.done;) {
      length += piece.value.length;
      received += piece.value.length;
      onProgress(Math.min(1, received / total));
    }
    if (length < size) throw new Error(`only ${length} of its ${size} bytes arrived`);
  }

  const done = Promise.all(
    files.map(([path, size]) => {
      const url = new URL(path, site).href;
      return download(url, size).catch(async (error: unknown) => {
        // Otherwise the browser's cache could answer the next attempt with the same fault.
        await browserFetch(url, { cache: "reload" }).catch(() => undefined);
        throw new Error(
          `${url} could not be loaded (${describe(error)}). ` +
            "Check the connection, and that the whole site was copied to its host.",
        );
      });
    }),
  );
  self.fetch = (resource, options) => {
    const url = resource instanceof Request ? resource.url : resource.toString();
    const response = started.get(url);
    started.delete(url);
    return response ?? browserFetch(resource, options);
  };
  return { done, release: () => (self.fetch = browserFetch) };
}

export function checked(response: Response): Response {
  const type = response.headers.get("Content-Type");
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  if (type?.startsWith("text/html")) throw new Error("the server sent a web page in its place");
  if (response.url.endsWith(".wasm") && type !== WASM) {
    return new Response(response.body, { headers: { "Content-Type": WASM } });
  }
  return response;
}

/** Rejects if the browser refuses Pyodide's WebAssembly, which Pyodide itself only logs. */
export function compileFailure(): Promise<never> {
  const instantiate = WebAssembly.instantiateStreaming;
  return new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (source, imports) => {
      const instance = instantiate(source, imports);
      instance.catch((error: unknown) => {
        const cause = describe(error);
        reject(new Error(`This browser could not start Python (${cause}). Try a newer one.`));
      });
      return instance;
    };
  });
}
