// A second Pyodide, for code that is not ours. It has no network: the page hands it its files.

import type * as Pyodide from "pyodide";
import { describe } from "../runtime/protocol";
import { PACKAGE_FOLDER, PACKAGE_LIST, type FromSandbox, type ToSandbox } from "./protocol";

const ROOT = "https://site.invalid/";
const waiting = new Map<string, (data: ArrayBuffer | null) => void>();

async function start(
  port: MessagePort,
): Promise<(job: string, packages: string[]) => Promise<string>> {
  async function file(path: string): Promise<ArrayBuffer> {
    const data = await new Promise<ArrayBuffer | null>((resolve) => {
      waiting.set(path, resolve);
      port.postMessage({ wants: path } satisfies FromSandbox);
    });
    if (!data) throw new TypeError(`${path} could not be loaded`);
    return data;
  }
  async function load<Module>(name: string): Promise<Module> {
    const source = new Blob([await file(`${BUILD.pyodide}/${name}`)], { type: "text/javascript" });
    return (await import(URL.createObjectURL(source))) as Module;
  }
  // Only Pyodide's own loading goes this way. The policy refuses the browser's `fetch`.
  self.fetch = async (resource) => {
    const url = resource instanceof Request ? resource.url : resource.toString();
    if (!url.startsWith(ROOT)) throw new TypeError("There is no network here.");
    const headers = { "Content-Type": "application/wasm" };
    return new Response(await file(url.slice(ROOT.length)), { headers });
  };

  const [{ loadPyodide }, runtime, lock, packages, ...library] = await Promise.all([
    load<typeof Pyodide>("pyodide.mjs"),
    load<{ default: never }>("pyodide.asm.mjs"),
    fetch(`${ROOT + BUILD.pyodide}/pyodide-lock.json`).then((r) => r.json() as Promise<object>),
    fetch(ROOT + PACKAGE_LIST).then((r) => r.json() as Promise<object>),
    file(BUILD.wheel),
    file(BUILD.later),
  ]);
  const pyodide = await loadPyodide({
    indexURL: `${ROOT + BUILD.pyodide}/`,
    packageBaseUrl: ROOT + PACKAGE_FOLDER,
    lockFileContents: JSON.stringify({ ...lock, packages }),
    createPyodideModule: runtime.default,
  });
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]") as string;
  for (const archive of library) pyodide.unpackArchive(archive, "zip", { extractDir });
  const sandbox = pyodide.pyimport("harmony.browser.sandbox") as {
    start(): { perform(job: string): string };
  };
  const kernel = sandbox.start();

  return async (job, names) => {
    await pyodide.loadPackage(names, { messageCallback: () => undefined });
    return withoutLastingTimers(() => kernel.perform(job));
  };
}

// Taken before any code could replace them.
const startTimer = self.setTimeout.bind(self);
const stopTimer = self.clearTimeout.bind(self);

/** Does `work`, and stops every timer that it started. A worker numbers its timers in order. */
async function withoutLastingTimers<Result>(work: () => Result): Promise<Result> {
  const first = startTimer(() => undefined);
  const result = work();
  // The callbacks of promises come first, and may start timers too.
  await new Promise((done) => startTimer(done));
  const last = startTimer(() => undefined);
  for (let timer = first; timer <= last; timer++) stopTimer(timer);
  return result;
}

self.onmessage = ({ ports: [port] }) => {
  if (!port) return;
  const send = (message: FromSandbox) => port.postMessage(message);
  const crash = (error: unknown) => send({ crashed: describe(error) });
  const kernel = start(port);
  kernel.then(() => send({ ready: true }), crash);
  port.onmessage = ({ data }: MessageEvent<ToSandbox>) => {
    if ("file" in data) waiting.get(data.file)?.(data.data);
    else
      kernel
        .then(async (perform) => send({ result: await perform(data.job, data.packages) }))
        .catch(crash);
  };
};
