// A service worker's copy of the files in `BUILD.offline`, all of one release.
//
// Pages come from the network when there is one, so a new release shows at the next visit. The
// playground names everything else by content, so files of two releases never mix.

declare const self: ServiceWorkerGlobalScope;

const { scope } = self.registration;
const site = new URL(BUILD.root, scope).href;
const prefix = `harmony-site ${scope} `;
const cacheName = prefix + BUILD.release;
const SLOW_NETWORK_MS = 3000;
const DOWNLOADS_AT_ONCE = 6;

const isLasting = (path: string) => /^(assets|runtime|vocab)\//.test(path);
/** Large and not needed by every visitor, so kept when first used, not at install. */
const isOnDemand = (path: string) =>
  [BUILD.inference, BUILD.sandbox.folder, BUILD.tiktoken].some((start) => path.startsWith(start));

/** Some hosts answer any missing path with a web page and status 200. */
function isWhatWasAsked(path: string, response: Response): boolean {
  const isPage = response.headers.get("Content-Type")?.startsWith("text/html") ?? false;
  return response.status === 200 && isPage === path.endsWith(".html");
}

/**
 * Takes JupyterLite's REPL, which runs the code in its address, out of the copies of release 0.1.
 * The notebooks' copy would otherwise keep it until the notebooks themselves are next visited.
 */
export async function removeRepl(): Promise<void> {
  const folders = [`${site}lite/repl/`, `${site}lite/build/repl/`];
  for (const name of await caches.keys()) {
    if (!name.startsWith("harmony-site ")) continue;
    const cache = await caches.open(name);
    for (const request of await cache.keys()) {
      if (folders.some((folder) => request.url.startsWith(folder))) await cache.delete(request);
    }
  }
}

/** Fetches what the copy still lacks. */
export async function fill(): Promise<void> {
  const cache = await caches.open(cacheName);
  const kept = new Set((await cache.keys()).map(({ url }) => url));
  const missing = BUILD.offline.filter((path) => !kept.has(new URL(path, site).href));
  async function work(): Promise<void> {
    for (let path; (path = missing.pop());) {
      const response = await fetch(site + path, { cache: isLasting(path) ? "default" : "reload" });
      if (!isWhatWasAsked(path, response)) throw new Error(`${path} is missing from the site.`);
      // A new Response forgets any redirect, which a navigation would refuse.
      await cache.put(site + path, new Response(response.body, response));
    }
  }
  await Promise.all(Array.from({ length: DOWNLOADS_AT_ONCE }, work));
}

export async function activate(): Promise<void> {
  const cache = await caches.open(cacheName);
  for (const name of await caches.keys()) {
    if (!name.startsWith(prefix) || name === cacheName) continue;
    const old = await caches.open(name);
    for (const request of await old.keys()) {
      const wanted = isOnDemand(request.url.slice(site.length)) && (await old.match(request));
      if (wanted) await cache.put(request, wanted);
    }
    await caches.delete(name);
  }
  await self.clients.claim();
}

async function cacheFirst(event: FetchEvent, path: string): Promise<Response> {
  const kept = await caches.match(site + path, { cacheName });
  if (kept) return kept;
  const response = await fetch(event.request);
  if (isOnDemand(path) && isWhatWasAsked(path, response)) {
    const copy = response.clone();
    event.waitUntil(caches.open(cacheName).then((cache) => cache.put(site + path, copy)));
  }
  return response;
}

async function networkFirst(request: Request, path: string): Promise<Response> {
  const kept = await caches.match(site + path, { cacheName });
  const fresh = fetch(request, { cache: "no-cache" });
  if (!kept) return fresh;
  return Promise.race([
    fresh.then((response) => (response.status < 500 ? response : kept)).catch(() => kept),
    new Promise<Response>((resolve) => setTimeout(resolve, SLOW_NETWORK_MS, kept)),
  ]);
}

/** Answers a request for one of the site's files, and leaves any other alone. */
export function answer(event: FetchEvent): void {
  const { method, url } = event.request;
  if (method !== "GET" || !url.startsWith(site)) return;
  const path = url
    .slice(site.length)
    .replace(/[?#].*/, "")
    .replace(/(^|\/)$/, "$1index.html");
  if (isLasting(path)) event.respondWith(cacheFirst(event, path));
  else if (BUILD.offline.includes(path)) event.respondWith(networkFirst(event.request, path));
}
