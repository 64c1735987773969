// The page's end of the sandbox, where all code runs that a model, a link or a file brings.
//
// The frame has an opaque origin, so it has no storage and cannot touch this page. Its policy allows
// no request of any kind. The code runs in a worker of that frame, which can neither navigate nor
// hold up the page, and ends when the frame is removed.

import { signal } from "@preact/signals";
import * as v from "valibot";
import type { SandboxJob, SandboxOutcome } from "../../runtime/messages";
import type { ToSandbox } from "../../sandbox/protocol";
import type { Doc } from "../state/documents";
import { python, site, unlessAborted } from "../state/python";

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

/** Checks have a sandbox of their own, so that the model's code cannot make them pass. */
type Purpose = SandboxJob["sandbox"];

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
  private settle: (outcome: SandboxOutcome) => void = () => undefined;
  /** When the time limit of its latest call runs out, as `performance.now` counts. */
  deadline = 0;

  start(): Promise<SandboxOutcome> {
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

  perform({ job, seconds }: SandboxJob): Promise<SandboxOutcome> {
    this.deadline = performance.now() + seconds * 1000;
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

  private next(seconds: number): Promise<SandboxOutcome> {
    let timer: ReturnType<typeof setTimeout>;
    return new Promise<SandboxOutcome>((resolve) => {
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

const sandboxes = new Map<Purpose, Sandbox>();
/** The conversation whose code is in them. What that has left behind never meets another's. */
let owner: Doc | undefined;
let expiry: ReturnType<typeof setTimeout> | undefined;

function close(purpose: Purpose): void {
  sandboxes.get(purpose)?.close();
  sandboxes.delete(purpose);
}

function closeAll(): void {
  for (const purpose of [...sandboxes.keys()]) close(purpose);
}

/** Code can leave work behind in ways that its worker cannot see. That ends with the time limit. */
function closeAtDeadline(): void {
  const deadline = Math.max(0, ...[...sandboxes.values()].map((sandbox) => sandbox.deadline));
  clearTimeout(expiry);
  expiry = setTimeout(closeAll, deadline - performance.now());
}

async function perform(job: SandboxJob): Promise<SandboxOutcome> {
  let sandbox = sandboxes.get(job.sandbox);
  if (!sandbox) {
    activity.value = "Starting the sandbox…";
    sandbox = new Sandbox();
    sandboxes.set(job.sandbox, sandbox);
    const started = await sandbox.start();
    if (!("result" in started)) {
      return { unstarted: "late" in started ? "it did not answer" : Object.values(started).join() };
    }
  }
  activity.value = "Running Python in the sandbox…";
  return sandbox.perform(job);
}

/** Runs the jobs that a call to Python emits for `doc`. `signal` is aborted when that work ends. */
export function jobRunner(doc: Doc, signal: AbortSignal): (job: SandboxJob) => void {
  clearTimeout(expiry);
  if (owner !== doc) closeAll();
  owner = doc;
  signal.addEventListener("abort", closeAtDeadline);
  return (job) =>
    void unlessAborted(perform(job), signal)
      .then((outcome) => {
        if (!("result" in outcome)) close(job.sandbox);
        return python.call("sandbox.settle", { ticket: job.ticket, outcome });
      })
      .catch(() => close(job.sandbox))
      .finally(() => (activity.value = null));
}
