/** It is missing over plain HTTP, and in some builds of WebKit. */
const manager = (navigator as { storage?: Partial<StorageManager> }).storage;

/** Asks the browser not to clear the site's data to make room, and says whether it agreed. */
export const persist = async () => (await manager?.persist?.().catch(() => false)) ?? false;

/** The bytes that the site may still store, or undefined if the browser does not tell. */
export async function freeStorage(): Promise<number | undefined> {
  const { quota, usage = 0 } = (await manager?.estimate?.().catch(() => undefined)) ?? {};
  return quota === undefined ? undefined : quota - usage;
}
