// The page's end of the sandbox, where all code runs that a model, a link or a file brings.
//
// The frame has an opaque origin, so it has no storage and cannot touch this page. Its policy allows
// no request of any kind. The code runs in a worker of that frame, which can neither navigate nor
// hold up the page, and ends when the frame is removed.

import { signal } from "@preact/signals";
import * as v from "valibot";
import type { ToSandbox } from "../../sandbox/protocol";
import { python, site, unlessAborted } from "../state/python";
import { current } from "../state/store";

const START_SECONDS = 120;
const MAX_RESULT_CHARACTERS = 16_000_000;

const { worker, frame: frameScript, frameHash, folder, packages } = BUILD.sandbox;
const POLICY = `default-src 'none'; script-src '${frameHash}' blob: 'wasm-unsafe-eval'; worker-src blob:`;
const PYODIDE = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json"];
const FILES = new Set([
  ...[...PYODIDE, "python_stdlib.zip"].map((name) => `${BUILD.pyodide}/${name}`),
  ...Object.values(packages).map(({ file_name }) => `${folder}/${file_name}`),
  BUILD.wheel,
  BUILD.later,
]);

/** What the sandbox is busy with, in words. */
export const activity = signal<string | null>(null);

/** See `Sandbox` in harmony/browser/page/sandbox.py. */
export interface Job {
  ticket: number;
  job: string;
  seconds: number;
}
type Outcome = { result: string } | { late: true } | { crashed: string } | { unstarted: string };

const Received = v.union([
  v.object({ ready: v.literal(true) }),
  v.object({ wants: v.string() }),
  v.object({ result: v.pipe(v.string(), v.maxLength(MAX_RESULT_CHARACTERS)) }),
  v.object({ crashed: v.string() }),
]);

async function download(path: string): Promise<Response> {
  const response = await fetch(new URL(path, site));
  if (!response.ok) throw new Error(`${path} could not be loaded`);
  return response;
}

class Sandbox {
  private readonly frame = document.createElement("iframe");
  private readonly channel = new MessageChannel();
  /** Each file is handed over once, so that asking for files can carry no message to the host. */
  private readonly unsent = new Set(FILES);
  private settle: (outcome: Outcome) => void = () => undefined;

  start(): Promise<Outcome> {
    const { frame, channel } = this;
    frame.hidden = true;
    frame.setAttribute("sandbox", "allow-scripts");
    frame.srcdoc = `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><script>${frameScript}</script>`;
    frame.onload = () =>
      download(worker)
        .then((response) => response.text())
        .then((source) => frame.contentWindow?.postMessage(source, "*", [channel.port2]))
        .catch((error: unknown) => this.settle({ crashed: String(error) }));
    channel.port1.onmessage = ({ data }) => this.receive(data);
    document.body.append(frame);
    return this.next(START_SECONDS);
  }

  perform({ job, seconds }: Job): Promise<Outcome> {
    this.send({ job });
    return this.next(seconds);
  }

  close(): void {
    this.channel.port1.close();
    this.frame.remove();
    this.settle({ crashed: "it was stopped" });
  }

  private send(message: ToSandbox): void {
    this.channel.port1.postMessage(message);
  }

  private next(seconds: number): Promise<Outcome> {
    let timer: ReturnType<typeof setTimeout>;
    return new Promise<Outcome>((resolve) => {
      this.settle = resolve;
      timer = setTimeout(resolve, seconds * 1000, { late: true });
    }).finally(() => clearTimeout(timer));
  }

  private receive(data: unknown): void {
    if (!v.is(Received, data)) this.settle({ crashed: "it sent too much, or nonsense" });
    else if ("wants" in data) void this.handOver(data.wants);
    else if ("ready" in data) this.settle({ result: "" });
    else this.settle("result" in data ? { result: data.result } : { crashed: data.crashed });
  }

  private async handOver(file: string): Promise<void> {
    try {
      const data = this.unsent.delete(file) ? await (await download(file)).arrayBuffer() : null;
      this.send({ file, data });
    } catch (error) {
      this.settle({ unstarted: String(error) });
    }
  }
}

let sandbox: Sandbox | undefined;

function closeSandbox(): void {
  sandbox?.close();
  sandbox = undefined;
}

// What one conversation's code has left behind never meets another's.
let owner: unknown;

async function perform(job: Job): Promise<Outcome> {
  if (!sandbox) {
    activity.value = "Starting the sandbox…";
    const started = await (sandbox = new Sandbox()).start();
    if (!("result" in started)) {
      return { unstarted: "late" in started ? "it did not answer" : Object.values(started).join() };
    }
  }
  activity.value = "Running Python in the sandbox…";
  return sandbox.perform(job);
}

/** Runs the jobs that a call to Python emits, until `signal` is aborted. */
export function jobRunner(signal: AbortSignal): (job: Job) => void {
  if (owner !== current.peek()) closeSandbox();
  owner = current.peek();
  return (job) =>
    void unlessAborted(perform(job), signal)
      .then((outcome) => {
        if (!("result" in outcome)) closeSandbox();
        return python.call("sandbox.settle", { ticket: job.ticket, outcome });
      })
      .catch(closeSandbox)
      .finally(() => (activity.value = null));
}
