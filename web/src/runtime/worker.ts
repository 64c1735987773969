// Runs the Python library in Pyodide, and passes requests to harmony.browser.page.service.

import type { loadPyodide } from "pyodide";
import { checked, compileFailure, startDownloads } from "./downloads";
import { describe, type Files, type Notice, type Reply, type Request } from "./protocol";

interface Service {
  handle(id: number, method: string, params: string, files?: Files): void;
  cancel(id: number): void;
  add_modules(archive: ArrayBuffer): void;
}

const site = new URL("..", import.meta.url);
const at = (path: string) => new URL(path, site).href;
const post = (notice: Notice) => self.postMessage(notice);

const LATER_LIMIT_MS = 60_000;

const INSTALL = `
import micropip

async def start(wheel, vocabulary, reply):
    await micropip.install(wheel, deps=False)
    from harmony.browser.page.service import Service
    return Service.start(vocabulary.to_bytes(), reply)

start
`;

async function startPython(): Promise<Service> {
  const [module] = (await Promise.all(
    ["pyodide.mjs", "pyodide.asm.mjs"].map((name) => import(at(`${BUILD.pyodide}/${name}`))),
  )) as [{ loadPyodide: typeof loadPyodide }];
  const vocabulary = fetch(at(BUILD.vocabulary)).then((response) => response.arrayBuffer());
  const [pyodide, ranks] = await Promise.all([
    module.loadPyodide({
      indexURL: at(`${BUILD.pyodide}/`),
      packageBaseUrl: at(`${BUILD.pyodide}/`),
      packages: ["micropip"],
    }),
    vocabulary,
  ]);
  post({ status: { state: "loading", step: "Installing the library", fraction: 0.9 } });
  const start = pyodide.runPython(INSTALL) as (...args: unknown[]) => Promise<Service>;
  const reply = (id: number, kind: Reply["kind"], json: string) => post({ id, kind, json });
  return start(at(BUILD.wheel), ranks, reply);
}

async function boot(): Promise<Service> {
  let shown = -1;
  const downloads = startDownloads(site, (fraction) => {
    if (Math.floor(fraction * 20) === shown) return;
    shown = Math.floor(fraction * 20);
    const step = fraction < 1 ? "Downloading Python and the vocabulary" : "Starting Python";
    post({ status: { state: "loading", step, fraction: fraction * 0.7 } });
  });
  // A failed download explains more than the error that it causes, so it is awaited first.
  const python = Promise.race([compileFailure(), startPython()]);
  python.catch(() => undefined);
  await downloads.done;
  return python.finally(() => downloads.release());
}

const service = boot();
service.then(
  () => post({ status: { state: "ready" } }),
  (error: unknown) => {
    // A Python traceback ends with the part that is meant for people.
    const message = describe(error).replace(/^Traceback[^]*\n[\w.]+Error: /, "");
    post({ status: { state: "failed", message: message.trim() } });
  },
);

let isWhole = false;

async function fetchTheRest(python: Service): Promise<void> {
  const url = at(BUILD.later);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(LATER_LIMIT_MS) });
    python.add_modules(await checked(response).arrayBuffer());
    isWhole = true;
  } catch (error) {
    await fetch(url, { cache: "reload", signal: AbortSignal.timeout(1000) }).catch(() => undefined);
    const cause = describe(error).trim().split("\n").at(-1);
    throw new Error(`${url} could not be loaded (${cause}). Reload the page.`, { cause: error });
  }
}

async function answer(python: Service, request: Request): Promise<void> {
  if ("cancel" in request) {
    python.cancel(request.id);
    return;
  }
  const { id, method, params, files } = request;
  try {
    if (!isWhole && method !== "prompt.render") await fetchTheRest(python);
  } catch (error) {
    post({ id, kind: "error", json: JSON.stringify({ message: describe(error) }) });
    return;
  }
  python.handle(id, method, params, files);
}

// Requests are taken up in the order that they came.
let queue = Promise.resolve();
self.addEventListener("message", ({ data }: MessageEvent<Request>) => {
  queue = queue
    .then(() =>
      service.then(
        (python) => answer(python, data),
        () => undefined,
      ),
    )
    // The service answers every Python exception, so what arrives here has broken Pyodide.
    .catch((error: unknown) => post({ crashed: describe(error) }));
});

self.addEventListener("unhandledrejection", ({ reason }) => {
  if ((reason as { pyodide_fatal_error?: boolean } | null)?.pyodide_fatal_error) {
    post({ crashed: describe(reason) });
  }
});

// A worker that dies sends no event, but the browser does free its locks.
if ("locks" in navigator) {
  const lock = `harmony-worker-${crypto.randomUUID()}`;
  navigator.locks
    .request(lock, () => {
      post({ lock });
      return new Promise(() => undefined);
    })
    .catch(() => undefined);
}
