// Runs in each of JupyterLite's pages, before it starts. If this throws, JupyterLite never does.

import { forgetStoredKeys } from "../keys";
import { receiveNotebook } from "./handover";

const PAGES = ["", "index.html", "lab", "lab/", "lab/index.html"];

/**
 * Only JupyterLab may start. A host can still hold the REPL of an earlier build, which runs the code
 * in its address. And JupyterLite would take a path that starts with `//` for the name of another
 * host, and load its scripts from there.
 */
function refuseOtherAddresses(): void {
  const { pathname } = location;
  const isKnown = PAGES.some((page) => new URL(`./${page}`, import.meta.url).pathname === pathname);
  if (isKnown && !pathname.startsWith("//")) return;
  document.body.textContent = "There are no notebooks at this address.";
  throw new Error(`JupyterLite does not start at ${pathname}.`);
}

async function keepOffline({ serviceWorker }: Navigator): Promise<void> {
  // JupyterLite unregisters every worker that it finds, the playground's too. And where the
  // playground's has the page, it takes that for its own.
  serviceWorker.getRegistrations = () => Promise.resolve([]);
  const script = new URL("service-worker.js?enableCache=false", import.meta.url);
  const { installing, waiting, active } = await serviceWorker.register(script);
  (active ?? waiting ?? installing)?.postMessage("fill");
}

forgetStoredKeys();
// The page that opened this one may have a key in its form.
window.opener = null;
refuseOtherAddresses();
receiveNotebook();
// It fails in private windows and over plain HTTP, where the notebooks work all the same.
keepOffline(navigator).catch(() => undefined);
