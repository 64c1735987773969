// The alarm that ends a pattern's match in Python. See harmony/browser/page/alarm.py.

import type { PyodideAPI } from "pyodide";

const SIGALRM = 14;

/** Takes the seconds after which Python gets the signal, or nothing to call it off. */
export type SetAlarm = (seconds?: number) => void;

/**
 * Pyodide reads its next signal from a buffer that another thread is meant to write. Shared memory
 * would need headers from the site's host, so this buffer looks at the clock instead.
 */
export function alarmOf(pyodide: Pick<PyodideAPI, "setInterruptBuffer">): SetAlarm {
  let deadline = Infinity;
  const buffer = {
    get 0() {
      if (performance.now() < deadline) return 0;
      // Only once, or it would interrupt its own handler.
      deadline = Infinity;
      return SIGALRM;
    },
    set 0(_cleared: number) {
      // Reading it has cleared it.
    },
  };
  return (seconds) => {
    deadline = performance.now() + 1000 * (seconds ?? Infinity);
    // While it has a buffer, all of Python runs more slowly.
    pyodide.setInterruptBuffer((seconds === undefined ? undefined : buffer) as never);
  };
}
