// More Pythons that measure a large log's rows. See harmony/browser/page/measuring.py.

import { PythonClient } from "../../runtime/client";
import { site } from "../state/python";
import type { Log } from "./log";

/** Each takes about 100 MB. */
const MAX_HELPERS = 7;

/** One core is left to the page, and the table's own Python has one. */
const helperCount = () => Math.max(0, Math.min(MAX_HELPERS, navigator.hardwareConcurrency - 2));

/** They end when no row is left, or when `stopped` is aborted. */
export function startHelpers(log: Log, stopped: AbortSignal): void {
  // If one fails, the table's Python measures its rows.
  for (let count = helperCount(); count > 0; count--) help(log, stopped).catch(() => undefined);
}

async function help(log: Log, stopped: AbortSignal): Promise<void> {
  const { context_length, ...switches } = log.source.peek();
  const helper = new PythonClient(site, () => undefined);
  const stop = () => helper.stop("The rows are measured.");
  stopped.addEventListener("abort", stop);
  try {
    let measured: string | null = null;
    while (!stopped.aborted) {
      const batch: string | null = await log.ask("trade", { measured });
      if (batch === null) return;
      measured = await helper.call("measuring.measure", { switches, context_length, batch });
    }
  } finally {
    stop();
  }
}
