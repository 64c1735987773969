// The page's end of the sandbox, where all code runs that a model, a link or a file brings.
//
// The frame has an opaque origin, so it has no storage and cannot touch this page. Its policy allows
// no request of any kind. The code runs in a worker of that frame, which can neither navigate nor
// hold up the page, and ends when the frame is removed.

import { signal } from "@preact/signals";
import * as v from "valibot";
import type { SandboxJob, SandboxOutcome } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import {
  PACKAGE_FOLDER,
  PACKAGE_LIST,
  type Package,
  type Packages,
  type ToSandbox,
} from "../../sandbox/protocol";
import type { Doc } from "../state/documents";
import { python, site, unlessAborted } from "../state/python";
import * as distribution from "./distribution";
import { modulesIn, packagesFor, providerOf } from "./imports";

const START_SECONDS = 120;
const MAX_RESULT_CHARACTERS = 16_000_000;

const { worker, frame: frameScript, frameHash, folder, packages: bundled } = BUILD.sandbox;
const POLICY = `default-src 'none'; script-src '${frameHash}' blob: 'wasm-unsafe-eval'; worker-src blob:`;
const PYODIDE = ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json"];
const FILES = new Set([
  ...[...PYODIDE, "python_stdlib.zip"].map((name) => `${BUILD.pyodide}/${name}`),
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
  /** Files that the page has fetched for it, by the names that it asks for. */
  private readonly provided = new Map<string, ArrayBuffer>();
  private readonly fetched = new Set<string>();
  private settle: (outcome: SandboxOutcome) => void = () => undefined;
  /** When the time limit of its latest call runs out, as `performance.now` counts. */
  deadline = 0;

  /** `packages` are the site's own, or else the distribution's. The two are never mixed. */
  constructor(
    readonly packages: Packages,
    readonly run: SandboxJob["run"],
  ) {
    this.provided.set(PACKAGE_LIST, new TextEncoder().encode(JSON.stringify(packages)).buffer);
  }

  /** Downloads those that it lacks, so that the download is no part of the code's time. */
  async provide(needed: Package[], signal: AbortSignal): Promise<void> {
    for (const wanted of needed.filter(({ name }) => !this.fetched.has(name))) {
      activity.value = `Fetching ${wanted.name}…`;
      const bytes = Object.values(bundled).includes(wanted)
        ? await (await download(`${folder}/${wanted.file_name}`)).arrayBuffer()
        : await distribution.fetchPackage(wanted, signal);
      this.provided.set(PACKAGE_FOLDER + wanted.file_name, bytes);
      this.fetched.add(wanted.name);
    }
  }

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

  perform({ job, seconds }: SandboxJob, needed: Package[]): Promise<SandboxOutcome> {
    this.deadline = performance.now() + seconds * 1000;
    this.send({ job, packages: needed.map(({ name }) => name) });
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
      let data = this.provided.get(file) ?? null;
      this.provided.delete(file);
      if (this.unsent.delete(file)) data = await (await download(file)).arrayBuffer();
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

/** The work in which the user has said no to a download, so that it is not asked again. */
const declined = new WeakSet<AbortSignal>();

/** The list that a sandbox needs for these modules, where it now has `present`. */
async function listFor(modules: string[], present: Packages, signal: AbortSignal) {
  const lacking = modules.filter((module) => !providerOf(module, bundled));
  if (present === bundled && !lacking.length) return bundled;
  const offered = await distribution.listPackages();
  const asked = lacking.filter((module) => providerOf(module, offered));
  if (present === bundled && !asked.length) return bundled;
  if (declined.has(signal)) return present;
  if (await distribution.mayFetch(packagesFor(modules, offered), asked, signal)) {
    return present === bundled ? { ...bundled, ...offered } : present;
  }
  declined.add(signal);
  return bundled;
}

async function perform(job: SandboxJob, signal: AbortSignal): Promise<SandboxOutcome> {
  const { code, check } = JSON.parse(job.job) as { code?: string; check?: string };
  const modules = modulesIn(code ?? check ?? "", bundled);
  if (sandboxes.get(job.sandbox)?.run !== job.run) close(job.sandbox);
  let sandbox = sandboxes.get(job.sandbox);
  const packages = await listFor(modules, sandbox?.packages ?? bundled, signal);
  if (sandbox?.packages !== packages) {
    // Python brings the variables back, by running the earlier cells again.
    close(job.sandbox);
    activity.value = "Starting the sandbox…";
    sandbox = new Sandbox(packages, job.run);
    sandboxes.set(job.sandbox, sandbox);
    const started = await sandbox.start();
    if (!("result" in started)) {
      return { unstarted: "late" in started ? "it did not answer" : Object.values(started).join() };
    }
  }
  const needed = packagesFor(modules, packages);
  await sandbox.provide(needed, signal);
  activity.value = "Running Python in the sandbox…";
  return sandbox.perform(job, needed);
}

/** Runs the jobs that a call to Python emits for `doc`. `signal` is aborted when that work ends. */
export function jobRunner(doc: Doc, signal: AbortSignal): (job: SandboxJob) => void {
  clearTimeout(expiry);
  if (owner !== doc) closeAll();
  owner = doc;
  signal.addEventListener("abort", closeAtDeadline);
  const unstarted = (error: unknown): SandboxOutcome => ({ unstarted: describe(error) });
  return (job) =>
    void unlessAborted(perform(job, signal).catch(unstarted), signal)
      .then((outcome) => {
        if (!("result" in outcome)) close(job.sandbox);
        return python.call("sandbox.settle", { ticket: job.ticket, outcome });
      })
      .catch(() => close(job.sandbox))
      .finally(() => (activity.value = null));
}
