// A second Pyodide, for code that is not ours. It has no network: the page hands it its files.

import type * as Pyodide from "pyodide";
import { describe } from "../runtime/protocol";
import type { FromSandbox, ToSandbox } from "./protocol";

const ROOT = "https://site.invalid/";
const waiting = new Map<string, (data: ArrayBuffer | null) => void>();

async function start(port: MessagePort): Promise<(job: string) => Promise<string>> {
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

  const [{ loadPyodide }, runtime, lock, ...library] = await Promise.all([
    load<typeof Pyodide>("pyodide.mjs"),
    load<{ default: never }>("pyodide.asm.mjs"),
    fetch(`${ROOT + BUILD.pyodide}/pyodide-lock.json`).then((r) => r.json() as Promise<object>),
    file(BUILD.wheel),
    file(BUILD.later),
  ]);
  const { folder, packages } = BUILD.sandbox;
  const pyodide = await loadPyodide({
    indexURL: `${ROOT + BUILD.pyodide}/`,
    packageBaseUrl: `${ROOT + folder}/`,
    lockFileContents: JSON.stringify({ ...lock, packages }),
    createPyodideModule: runtime.default,
  });
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]") as string;
  for (const archive of library) pyodide.unpackArchive(archive, "zip", { extractDir });
  const sandbox = pyodide.pyimport("harmony.browser.sandbox") as {
    start(hasMatplotlib: boolean): { perform(job: string): string };
  };
  const kernel = sandbox.start("matplotlib" in packages);

  return async (job) => {
    const { code = "" } = JSON.parse(job) as { code?: string };
    // By name, not by syntax: the code may hold a notebook's magics, or import by a string.
    const named = Object.values(packages).filter(({ imports }) =>
      imports.some((name) => new RegExp(`\\b${name}\\b`).test(code)),
    );
    const names = named.map(({ name }) => name);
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
    else kernel.then(async (perform) => send({ result: await perform(data.job) })).catch(crash);
  };
};
