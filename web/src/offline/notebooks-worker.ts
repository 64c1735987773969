// lite/service-worker.js: keeps the notebooks for use offline. A page has only one service worker,
// so this holds JupyterLite's too, which gives kernels their files and their input.

import { activate, answer, fill, removeRepl } from "./copy";

declare const self: ServiceWorkerGlobalScope;

self.addEventListener("install", (event) => {
  event.waitUntil(removeRepl());
  // The first kernel cannot wait for the copy. A later release can, while the old one serves.
  if (self.registration.active) event.waitUntil(fill());
});
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("message", (event) => event.waitUntil(fill()));
self.addEventListener("fetch", answer);

importScripts("jupyterlite-service-worker.js");
