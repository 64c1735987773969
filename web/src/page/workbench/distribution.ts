// Pyodide's own packages, such as pandas and matplotlib. The page fetches them for the sandbox.
//
// This is the one request that the site makes of a host that its visitor has not named. So it asks
// first, and takes only the bytes whose hashes the site's own list has.

import * as v from "valibot";
import type { Package, Packages } from "../../sandbox/protocol";
import { preference } from "../state/preferences";
import { site } from "../state/python";
import { question } from "../state/view";

const { url, lock } = BUILD.sandbox.distribution;
export const HOST = new URL(url).host;

const CACHE_PREFIX = "harmony-packages ";
const CACHE = CACHE_PREFIX + url;

/** The host that the user has agreed to. */
export const allowedHost = preference("package-host", v.string(), "");

let listed: Packages | undefined;

export async function listPackages(): Promise<Packages> {
  if (listed) return listed;
  const response = await fetch(new URL(lock, site));
  if (!response.ok) throw new Error(`${lock} could not be loaded`);
  return (listed = ((await response.json()) as { packages: Packages }).packages);
}

/** Cache Storage is missing over plain HTTP, and throws where the user has blocked it. */
async function fromCache({ file_name }: Package): Promise<Response | undefined> {
  try {
    return await caches.match(url + file_name, { cacheName: CACHE });
  } catch {
    return undefined;
  }
}

async function toCache({ file_name }: Package, bytes: ArrayBuffer): Promise<void> {
  for (const name of await caches.keys()) {
    if (name.startsWith(CACHE_PREFIX) && name !== CACHE) await caches.delete(name);
  }
  await (await caches.open(CACHE)).put(url + file_name, new Response(bytes));
}

/** Whether these can be had: the user has agreed, now or before, or they are here already. */
export async function mayFetch(packages: Package[], names: string[], signal: AbortSignal) {
  if (allowedHost.value === HOST) return true;
  if ((await Promise.all(packages.map(fromCache))).every(Boolean)) return true;
  return new Promise<boolean>((answer) => {
    const asked = (question.value = {
      title: `Download ${names.join(" and ")}?`,
      text:
        `The code needs packages from Pyodide's distribution at ${HOST}. That host learns your ` +
        "address and the packages' names, and nothing else. The browser keeps them, and later " +
        "ones come with no question. Without them, the code gets an import error.",
      action: `Download from ${HOST}`,
      run: () => {
        allowedHost.value = HOST;
        answer(true);
      },
      decline: () => answer(false),
    });
    signal.addEventListener("abort", () => question.peek() === asked && (question.value = null));
  });
}

const integrityOf = (hex: string) =>
  `sha256-${btoa(hex.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16))))}`;

export async function fetchPackage(wanted: Package, signal: AbortSignal): Promise<ArrayBuffer> {
  const kept = await fromCache(wanted);
  if (kept) return kept.arrayBuffer();
  const integrity = integrityOf(wanted.sha256);
  const response = await fetch(url + wanted.file_name, {
    integrity,
    credentials: "omit",
    signal,
  }).catch(() => {
    throw new Error(`${wanted.name} could not be had from ${HOST}, or did not have the right hash`);
  });
  const bytes = await response.arrayBuffer();
  await toCache(wanted, bytes).catch(() => undefined);
  return bytes;
}
