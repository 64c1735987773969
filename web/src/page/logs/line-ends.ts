// Finds a large file's line ends, which the browser does far faster than Python can. Whether each
// line is a row is for Python to say: see `RowIndex.add_lines` in harmony/files/index.py.

import type { LineEnds } from "../../runtime/messages";

const LINE_FEED = 10;
const OPENINGS = new TextEncoder().encode("{[");
/** So that no one message holds Python up. */
const LINES_A_BATCH = 20_000;

/** None for a file that does not start as JSON, such as one that is compressed. */
export async function findLineEnds(file: Blob, signal: AbortSignal): Promise<LineEnds[]> {
  if (!/^[{[]/.test(await file.slice(0, 4).text())) return [];
  let batch: LineEnds = { start: 0, ends: [], all_open_json: true };
  const batches = [batch];
  const reader = file.stream().getReader();
  let offset = 0;
  let lineStart = 0;
  for (let read; !(read = await reader.read()).done; offset += read.value.length) {
    if (signal.aborted) {
      await reader.cancel();
      return [];
    }
    const bytes = read.value;
    for (;;) {
      const first = bytes[lineStart - offset];
      if (first !== undefined && !OPENINGS.includes(first)) batch.all_open_json = false;
      const end = bytes.indexOf(LINE_FEED, Math.max(0, lineStart - offset));
      if (end < 0) break;
      lineStart = offset + end + 1;
      if (batch.ends.push(offset + end) < LINES_A_BATCH) continue;
      batch = { start: lineStart, ends: [], all_open_json: true };
      batches.push(batch);
    }
  }
  return batches;
}
