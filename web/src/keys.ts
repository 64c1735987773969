// Where a server's key may be: only in the memory of the page on which it was typed.
//
// The notebooks share this site's origin, so they can read all of its storage, a tab's included.

const OLD_KEY = "harmony.v1.worker-key";
const SETTINGS_WITH_AN_ADDRESS = ["harmony.v1.worker-url", "harmony.v1.worker-command"];

const withoutQuery = (address: string) => address.trim().replace(/[?#].*/s, "");

/** An address without the parts in which people put keys: the user, the password and the query. */
export function withoutCredentials(address: string): string {
  return withoutQuery(address).replace(/^([^/]*\/\/)?[^/]*@/, "$1");
}

/** Whether two addresses are spellings of one server, such as with and without `/v1`. */
export function isSameServer(one: string, other: string): boolean {
  // What stands before an @ is kept: programs disagree on where the host in such an address starts.
  const rootOf = (address: string) => withoutQuery(address).replace(/(\/v1)?\/*$/, "");
  return rootOf(one) === rootOf(other);
}

/** Removes the keys that release 0.1 stored: a tab's own, and any that was part of an address. */
export function forgetStoredKeys(): void {
  try {
    sessionStorage.removeItem(OLD_KEY);
    for (const name of SETTINGS_WITH_AN_ADDRESS) {
      const stored = localStorage.getItem(name);
      if (stored === null) continue;
      const cleaned = JSON.stringify(JSON.parse(stored, cleanAddress));
      if (cleaned !== stored) localStorage.setItem(name, cleaned);
    }
  } catch {
    // Storage that is blocked holds nothing.
  }
}

/** One setting is an address, and the other has one as its `url`. */
function cleanAddress(field: string, value: unknown): unknown {
  const isAddress = typeof value === "string" && (field === "" || field === "url");
  return isAddress ? withoutCredentials(value) : value;
}
