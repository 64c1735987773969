// Starts Pyodide with the library in it: from a snapshot if there is one, and else from nothing.

import type { loadPyodide, PyodideAPI } from "pyodide";
import { alarmOf, type SetAlarm } from "./alarm";
import { checked, compileFailure, startDownloads } from "./downloads";
import type { Files, Reply } from "./protocol";
import {
  deleteSnapshots,
  findSnapshot,
  openSnapshot,
  writeSnapshot,
  type Bytes,
  type Heap,
} from "./snapshots";

/** See harmony/browser/page/service.py. */
export interface Service {
  handle(id: number, method: string, params: string, files?: Files): void;
  cancel(id: number): void;
  offer_tokenizer(importScript: () => Promise<unknown>): void;
  offer_alarm(setAlarm: SetAlarm): void;
  add_modules(archive: ArrayBuffer): void;
}

export interface Started {
  python: Service;
  /** Whether it has the modules of `BUILD.later`. */
  isWhole: boolean;
}

type Send = (id: number, kind: Reply["kind"], json: string) => void;
type OnStep = (step: string, fraction: number) => void;
type Options = NonNullable<Parameters<typeof loadPyodide>[0]>;

type Factory = NonNullable<Options["createPyodideModule"]>;

/** What Pyodide's own types leave out. */
type Pyodide = Omit<PyodideAPI, "FS"> & {
  _module: Heap;
  FS: {
    isDir(mode: number): boolean;
    stat(path: string): { mode: number };
    readdir(path: string): string[];
    mkdirTree(path: string): void;
    readFile(path: string): Bytes;
    writeFile(path: string, bytes: Bytes): void;
  };
};

export const site = new URL("..", import.meta.url);
export const at = (path: string) => new URL(path, site).href;

const FOR_A_FRESH_START = Object.keys(BUILD.sizes);
const FOR_A_SNAPSHOT = FOR_A_FRESH_START.filter((path) => !/\.(whl|gz)$/.test(path));

const INSTALL = `
import micropip

async def start(wheel, vocabulary, reply):
    await micropip.install(wheel, deps=False)
    from harmony.browser.page.service import Service
    return Service.start(vocabulary.to_bytes(), reply)

start
`;

// A snapshot can hold no JavaScript object, so its inputs come as files.
const PREPARE = `
import importlib, pathlib, site, zipfile

for name in ("wheel", "later"):
    with zipfile.ZipFile(f"/tmp/{name}") as archive:
        archive.extractall(site.getsitepackages()[0])
importlib.invalidate_caches()
from harmony.browser.page.service import warm_up
warm_up(pathlib.Path("/tmp/vocabulary").read_bytes())
site.getsitepackages()[0]
`;

const RESUME = "from harmony.browser.page.service import Service; Service.resume";

export async function boot(reply: Send, onStep: OnStep): Promise<Started> {
  const stored = await findSnapshot();
  if (stored) {
    try {
      const python = await withDownloads(FOR_A_SNAPSHOT, onStep, () => restore(stored, reply));
      return { python, isWhole: true };
    } catch {
      await deleteSnapshots().catch(() => undefined);
    }
  }
  const python = await withDownloads(FOR_A_FRESH_START, onStep, () => startAfresh(reply, onStep));
  return { python, isWhole: false };
}

/** For a worker of its own, which takes no requests and so never holds a user's text. */
export async function makeSnapshot(): Promise<void> {
  if (await findSnapshot()) return;
  await deleteSnapshots();
  const start = () => load({ _makeSnapshot: true });
  const pyodide = await withDownloads(FOR_A_SNAPSHOT, () => undefined, start);
  for (const name of ["wheel", "later", "vocabulary"] as const) {
    const bytes = await checked(await fetch(at(BUILD[name]))).arrayBuffer();
    pyodide.FS.writeFile(`/tmp/${name}`, new Uint8Array(bytes));
  }
  const files = new Map(filesUnder(pyodide, pyodide.runPython(PREPARE) as string));
  const memory = pyodide.makeMemorySnapshot() as Bytes;
  const heapStart = memory.length - pyodide._module.HEAPU8.length;
  await writeSnapshot({
    header: memory.subarray(0, heapStart),
    heap: memory.subarray(heapStart),
    files,
  });
}

function* filesUnder(pyodide: Pyodide, path: string): Generator<[string, Bytes]> {
  const { FS } = pyodide;
  if (!FS.isDir(FS.stat(path).mode)) {
    yield [path, FS.readFile(path)];
    return;
  }
  for (const name of FS.readdir(path)) {
    if (!name.startsWith(".")) yield* filesUnder(pyodide, `${path}/${name}`);
  }
}

async function withDownloads<T>(paths: string[], onStep: OnStep, start: () => Promise<T>) {
  let shown = -1;
  const downloads = startDownloads(site, paths, (fraction) => {
    if (Math.floor(fraction * 20) === shown) return;
    shown = Math.floor(fraction * 20);
    const step = fraction < 1 ? "Downloading Python and the vocabulary" : "Starting Python";
    onStep(step, fraction * 0.7);
  });
  // A failed download explains more than the error that it causes, so it is awaited first.
  const python = Promise.race([compileFailure(), start()]);
  python.catch(() => undefined);
  try {
    await downloads.done;
    return await python;
  } finally {
    downloads.release();
  }
}

function importPyodide() {
  const names = ["pyodide.mjs", "pyodide.asm.mjs"];
  return Promise.all(names.map((name) => import(at(`${BUILD.pyodide}/${name}`)))) as Promise<
    [{ loadPyodide: typeof loadPyodide }, { default: Factory }]
  >;
}

async function load(options: Options): Promise<Pyodide> {
  const [module] = await importPyodide();
  const folder = at(`${BUILD.pyodide}/`);
  const pyodide = await module.loadPyodide({
    indexURL: folder,
    packageBaseUrl: folder,
    ...options,
  });
  return pyodide as unknown as Pyodide;
}

async function startAfresh(reply: Send, onStep: OnStep): Promise<Service> {
  const [pyodide, ranks] = await Promise.all([
    load({ packages: ["micropip"] }),
    fetch(at(BUILD.vocabulary)).then((response) => response.arrayBuffer()),
  ]);
  onStep("Installing the library", 0.9);
  const start = pyodide.runPython(INSTALL) as (...args: unknown[]) => Promise<Service>;
  const service = await start(at(BUILD.wheel), ranks, reply);
  service.offer_alarm(alarmOf(pyodide));
  return service;
}

async function restore(stored: Response, reply: Send): Promise<Service> {
  const [snapshot, [, { default: create }]] = await Promise.all([
    openSnapshot(stored),
    importPyodide(),
  ]);
  let files = new Map<string, Bytes>();
  // Given only the header, Pyodide leaves the heap to us. It would not make room for a grown one.
  const createPyodideModule: Factory = async (settings) => {
    const module = await create(settings);
    files = await snapshot.pourInto(module as unknown as Heap);
    return module;
  };
  const pyodide = await load({ _loadSnapshot: snapshot.header, createPyodideModule });
  for (const [path, bytes] of files) {
    pyodide.FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    pyodide.FS.writeFile(path, bytes);
  }
  const service = (pyodide.runPython(RESUME) as (reply: Send) => Service)(reply);
  service.offer_alarm(alarmOf(pyodide));
  return service;
}
