// "Open in notebook": opens JupyterLite, and hands it a notebook that builds this conversation.

import { toMessage } from "../state/draft";
import { currentPrompt } from "../state/prompt";
import { python, site } from "../state/python";

/** As much of JupyterLab's application object as is used here. */
interface Jupyter {
  restored: Promise<unknown>;
  serviceManager: { contents: { save(path: string, model: unknown): Promise<unknown> } };
  commands: { execute(id: string, args: object): Promise<unknown> };
}

const START_LIMIT_MS = 120_000;

export const LAB = new URL("lite/lab/index.html", site).href;

async function writeNotebook(): Promise<string> {
  const { cards, options } = await currentPrompt();
  return python.call<string>("exports.notebook", { messages: cards.map(toMessage), options });
}

export async function openInNotebook(): Promise<void> {
  // Opened before any `await`, while the click still counts as the user's.
  const tab = window.open(LAB) as (typeof window & { jupyterapp?: Jupyter }) | null;
  if (!tab) throw new Error("The browser blocked the notebook's tab. Allow pop-ups for this page.");
  const notebook = await writeNotebook().catch((error: unknown) => {
    tab.close();
    throw error;
  });
  for (const deadline = Date.now() + START_LIMIT_MS; !tab.jupyterapp;) {
    if (tab.closed) return;
    if (Date.now() > deadline) throw new Error("JupyterLite did not start. Check the connection.");
    await new Promise((done) => setTimeout(done, 100));
  }
  const app = tab.jupyterapp;
  await app.restored;
  // A name of its own each time, so that no earlier notebook is overwritten.
  const path = `playground-${new Date().toISOString().replace(/[:T]/g, "-").slice(0, 19)}.ipynb`;
  const content: unknown = tab.JSON.parse(notebook);
  await app.serviceManager.contents.save(path, { type: "notebook", format: "json", content });
  await app.commands.execute("docmanager:open", { path });
}
