// Keeps the playground for use offline.

import { activate, answer, fill, removeRepl } from "./copy";

declare const self: ServiceWorkerGlobalScope;

async function install(): Promise<void> {
  await removeRepl();
  await fill();
  await self.skipWaiting();
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", answer);
