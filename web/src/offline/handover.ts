// Carries one notebook from the playground to JupyterLab, in another tab.
//
// Neither tab holds the other's window, through which a notebook could read the playground's key.
// They meet on a channel that JupyterLab's address names, and only text crosses it.

const FRAGMENT = "#handover=";
const POLL_MS = 100;

/** As much of JupyterLab's application object as is used here. */
interface Jupyter {
  restored: Promise<unknown>;
  serviceManager: { contents: { save(path: string, model: unknown): Promise<unknown> } };
  commands: { execute(id: string, args: object): Promise<unknown> };
}

const openChannel = (id: string) => new BroadcastChannel(`harmony.notebook ${id}`);

/** Opens `lab` in a new tab, and resolves once that has asked for the notebook and been sent it. */
export async function sendNotebook(lab: string, notebook: Promise<string>, signal: AbortSignal) {
  const id = crypto.getRandomValues(new BigUint64Array(1)).join();
  const channel = openChannel(id);
  const asked = new Promise((resolve, reject) => {
    channel.onmessage = resolve;
    signal.addEventListener("abort", () => reject(signal.reason as Error));
  });
  window.open(lab + FRAGMENT + id, "_blank", "noopener");
  try {
    const [text] = await Promise.all([notebook, asked]);
    channel.postMessage(text);
  } finally {
    channel.close();
  }
}

/** In JupyterLab's tab: asks for the notebook that its address names, if any, and opens it. */
export function receiveNotebook(): void {
  if (!location.hash.startsWith(FRAGMENT)) return;
  const channel = openChannel(location.hash.slice(FRAGMENT.length));
  history.replaceState(null, "", location.pathname + location.search);
  channel.onmessage = ({ data }: MessageEvent<string>) => {
    channel.close();
    void openNotebook(data);
  };
  channel.postMessage("ready");
}

async function openNotebook(text: string): Promise<void> {
  const app = await startedJupyter();
  // A name of its own each time, so that no earlier notebook is overwritten.
  const time = new Date().toISOString().replace(/[:T]/g, "-").slice(0, 19);
  const path = `playground-${time}.ipynb`;
  const content: unknown = JSON.parse(text);
  await app.serviceManager.contents.save(path, { type: "notebook", format: "json", content });
  await app.commands.execute("docmanager:open", { path });
}

async function startedJupyter(): Promise<Jupyter> {
  const page = window as { jupyterapp?: Jupyter };
  while (!page.jupyterapp) await new Promise((done) => setTimeout(done, POLL_MS));
  await page.jupyterapp.restored;
  return page.jupyterapp;
}
