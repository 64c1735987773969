// Keeps one snapshot of a started Python in Cache Storage, for the site's later visits.
//
// A stored body is the heap's pages that are not blank, then each file's bytes, then an `Index` as
// JSON. Its key holds the version of that format, and the worker's script, whose name changes with
// anything that goes into a snapshot.

export type Bytes = Uint8Array<ArrayBuffer>;

export interface Snapshot {
  /** What Pyodide writes before the heap. */
  header: Bytes;
  heap: Bytes;
  /** Pyodide's file system lies outside its heap. */
  files: Map<string, Bytes>;
}

export interface Heap {
  HEAPU8: Bytes;
  growMemory(size: number): void;
}

interface Index {
  header: number[];
  /** For each page of the heap, whether it is stored. */
  pages: boolean[];
  files: [path: string, size: number][];
}

const FORMAT = 1;
const CACHE = `harmony-snapshot ${new URL("..", import.meta.url).href}`;
const KEY = `${import.meta.url}?snapshot=${FORMAT}`;
const PAGE = 65_536;

/** Undefined if there is none for this build, or if storage is blocked. */
export async function findSnapshot(): Promise<Response | undefined> {
  try {
    return await caches.match(KEY, { cacheName: CACHE });
  } catch {
    return undefined;
  }
}

/** Gives the header at once, so that Pyodide can compile while the rest is read. */
export async function openSnapshot(stored: Response) {
  const body = await stored.blob();
  const index = JSON.parse(
    await body.slice(Number(stored.headers.get("Index-Start") ?? body.size)).text(),
  ) as Index;
  const verified = body.arrayBuffer().then((bytes) => {
    if (checksum(bytes) !== stored.headers.get("Checksum")) throw new Error("It is damaged.");
    return bytes;
  });
  verified.catch(() => undefined);

  /** Fills the heap, and returns the files. */
  async function pourInto(module: Heap): Promise<Snapshot["files"]> {
    const bytes = await verified;
    let read = 0;
    const next = (size: number) => new Uint8Array(bytes, (read += size) - size, size);
    const [used, size] = [module.HEAPU8.length, index.pages.length * PAGE];
    if (used < size) module.growMemory(size);
    index.pages.forEach((isStored, number) => {
      const page = module.HEAPU8.subarray(number * PAGE, (number + 1) * PAGE);
      if (isStored) page.set(next(PAGE));
      else if (number * PAGE < used && !isBlank(page)) page.fill(0);
    });
    return new Map(index.files.map(([path, size]) => [path, next(size)]));
  }
  return { header: new Uint8Array(index.header), pourInto };
}

export async function writeSnapshot({ header, heap, files }: Snapshot): Promise<void> {
  const pages = Array.from({ length: heap.length / PAGE }, (_, number) =>
    heap.subarray(number * PAGE, (number + 1) * PAGE),
  );
  const index: Index = {
    header: [...header],
    pages: pages.map((page) => !isBlank(page)),
    files: [...files].map(([path, bytes]) => [path, bytes.length]),
  };
  const contents = new Blob([...pages.filter((_, n) => index.pages[n]), ...files.values()]);
  const bytes = await new Blob([contents, JSON.stringify(index)]).arrayBuffer();
  const headers = { "Index-Start": String(contents.size), Checksum: checksum(bytes) };
  await (await caches.open(CACHE)).put(KEY, new Response(bytes, { headers }));
}

/** Those of every build. */
export async function deleteSnapshots(): Promise<void> {
  await caches.delete(CACHE);
}

function isBlank(page: Bytes): boolean {
  const words = new Int32Array(page.buffer, page.byteOffset, PAGE / 4);
  for (let at = 0; at < words.length; at++) if (words[at]) return false;
  return true;
}

/** It guards against accidents only, in a fraction of the time that SHA-256 would take. */
function checksum(bytes: ArrayBuffer): string {
  const words = new Int32Array(bytes, 0, bytes.byteLength >>> 2);
  let hash = 1;
  for (let at = 0; at < words.length; at++) {
    hash = Math.imul(hash ^ (words[at] as number), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return [bytes.byteLength, hash, ...new Uint8Array(bytes, words.byteLength)].join();
}
