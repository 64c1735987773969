// Opens JupyterLite: by itself, or with a notebook that builds this conversation.

import { sendNotebook } from "../../offline/handover";
import { toMessage } from "../state/draft";
import { currentPrompt, explain, fault } from "../state/prompt";
import { python, site } from "../state/python";

const START_LIMIT_MS = 120_000;
const LAB = new URL("lite/lab/index.html", site).href;

export const openNotebooks = () => window.open(LAB, "_blank", "noopener");

async function writeNotebook(): Promise<string> {
  const { cards, options } = await currentPrompt();
  return python.call("exports.notebook", { messages: cards.map(toMessage), options });
}

export async function openInNotebook(): Promise<void> {
  if (fault.value) throw new Error(explain(fault.value));
  const late = new AbortController();
  const advice = "Allow pop-ups for this page, and check the connection.";
  const giveUp = () => late.abort(new Error(`JupyterLite did not start. ${advice}`));
  const timer = setTimeout(giveUp, START_LIMIT_MS);
  // The tab is opened before any `await`, while the click still counts as the user's.
  await sendNotebook(LAB, writeNotebook(), late.signal).finally(() => clearTimeout(timer));
}
