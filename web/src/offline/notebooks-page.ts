// Runs in each of JupyterLite's pages, before it starts.

async function keepOffline({ serviceWorker }: Navigator): Promise<void> {
  // JupyterLite unregisters every worker that it finds, the playground's too. And where the
  // playground's has the page, it takes that for its own.
  serviceWorker.getRegistrations = () => Promise.resolve([]);
  const script = new URL("service-worker.js?enableCache=false", import.meta.url);
  const { installing, waiting, active } = await serviceWorker.register(script);
  (active ?? waiting ?? installing)?.postMessage("fill");
}

// It fails in private windows and over plain HTTP, where the notebooks work all the same.
keepOffline(navigator).catch(() => undefined);

export {};
