// First, so that Python starts while the rest of the page is set up.
import { site } from "./state/python";

import { effect } from "@preact/signals";
import { render } from "preact";
import { keepSnapshot } from "../runtime/client";
import { startReturning } from "./logs/return";
import { startTraffic } from "./logs/traffic";
import { startDiscovery } from "./run/worker";
import { App } from "./shell/App";
import { listenForInput } from "./shell/input";
import { reopenLog } from "./state/files";
import { startJsonReader } from "./state/json";
import { startOutline } from "./state/outline";
import { prompt, startPrompt } from "./state/prompt";
import { startDocuments } from "./state/start";
import { PANES, showPane, theme } from "./state/view";

/** Long enough for the first prompt to be drawn. */
const OUTLINE_DELAY_MS = 50;

effect(() => void (document.documentElement.dataset.theme = theme.value));

const linkedView = PANES.find((name) => name === new URLSearchParams(location.search).get("view"));
if (linkedView) {
  showPane(linkedView);
  history.replaceState(null, "", location.pathname + location.hash);
}

await startDocuments();
startPrompt();
startJsonReader();
startDiscovery();
listenForInput();
void startReturning(reopenLog);
startTraffic();

const root = document.getElementById("app") as HTMLElement;
root.replaceChildren();
render(<App />, root);

// These download more, so they wait for the first prompt and never compete with it.
const stopWaiting = effect(() => {
  if (!prompt.value.value && !prompt.value.failure) return;
  queueMicrotask(stopWaiting);
  setTimeout(startOutline, OUTLINE_DELAY_MS);
  if (!("serviceWorker" in navigator)) return;
  // It fails in private windows, where the page works all the same.
  navigator.serviceWorker.register(new URL("service-worker.js", site)).catch(() => undefined);
  // By then every file is in the offline copy, so the snapshot downloads nothing.
  void navigator.serviceWorker.ready.then(() => keepSnapshot(site));
});
