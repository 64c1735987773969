// Runs the Python library in Pyodide, and passes requests to harmony.browser.page.service.

import { at, boot, makeSnapshot, type Started } from "./boot";
import { checked } from "./downloads";
import { describe, SNAPSHOT_MAKER, type Notice, type Request } from "./protocol";

const post = (notice: Notice) => self.postMessage(notice);

const LATER_LIMIT_MS = 60_000;

async function fetchTheRest(started: Started): Promise<void> {
  const url = at(BUILD.later);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(LATER_LIMIT_MS) });
    started.python.add_modules(await checked(response).arrayBuffer());
    started.isWhole = true;
  } catch (error) {
    await fetch(url, { cache: "reload", signal: AbortSignal.timeout(1000) }).catch(() => undefined);
    const cause = describe(error).trim().split("\n").at(-1);
    throw new Error(`${url} could not be loaded (${cause}). Reload the page.`, { cause: error });
  }
}

async function answer(started: Started, request: Request): Promise<void> {
  const { python } = started;
  if ("cancel" in request) {
    python.cancel(request.id);
    return;
  }
  const { id, method, params, files } = request;
  try {
    if (!started.isWhole && method !== "prompt.render") await fetchTheRest(started);
  } catch (error) {
    post({ id, kind: "error", json: JSON.stringify({ message: describe(error) }) });
    return;
  }
  python.handle(id, method, params, files);
}

function serve(): void {
  const service = boot(
    (id, kind, json) => post({ id, kind, json }),
    (step, fraction) => post({ status: { state: "loading", step, fraction } }),
  );
  service.then(
    ({ python }) => {
      python.offer_tokenizer(() => import(at("harmony-tokenizer.js")));
      post({ status: { state: "ready" } });
    },
    (error: unknown) => {
      // A Python traceback ends with the part that is meant for people.
      const message = describe(error).replace(/^Traceback[^]*\n[\w.]+Error: /, "");
      post({ status: { state: "failed", message: message.trim() } });
    },
  );

  // Requests are taken up in the order that they came.
  let queue = Promise.resolve();
  self.addEventListener("message", ({ data }: MessageEvent<Request>) => {
    queue = queue
      .then(() =>
        service.then(
          (started) => answer(started, data),
          () => undefined,
        ),
      )
      // The service answers every Python exception, so what arrives here has broken Pyodide.
      .catch((error: unknown) => post({ crashed: describe(error) }));
  });

  self.addEventListener("unhandledrejection", ({ reason }) => {
    if ((reason as { pyodide_fatal_error?: boolean } | null)?.pyodide_fatal_error) {
      post({ crashed: describe(reason) });
    }
  });

  // A worker that dies sends no event, but the browser does free its locks.
  if ("locks" in navigator) {
    const lock = `harmony-worker-${crypto.randomUUID()}`;
    navigator.locks
      .request(lock, () => {
        post({ lock });
        return new Promise(() => undefined);
      })
      .catch(() => undefined);
  }
}

if (self.name === SNAPSHOT_MAKER) {
  makeSnapshot()
    .catch((error: unknown) => console.warn(`No snapshot was kept: ${describe(error)}`))
    .finally(() => self.close());
} else {
  serve();
}
