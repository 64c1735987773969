import assert from "node:assert/strict";
import { Blob } from "node:buffer";
import { test } from "node:test";
import { findLineEnds } from "../src/page/logs/line-ends";

const inPieces = (text, size) => new Blob(text.match(new RegExp(`[^]{1,${size}}`, "g")));
const notAborted = { aborted: false };

test("line ends are the same wherever the file's pieces are cut", async () => {
  for (const size of [1, 2, 3, 100]) {
    assert.deepEqual(await findLineEnds(inPieces("{}\n[1]\n{", size), notAborted), [
      { start: 0, ends: [2, 6], all_open_json: true },
    ]);
    assert.deepEqual(await findLineEnds(inPieces("{}\n\n{}\n", size), notAborted), [
      { start: 0, ends: [2, 3, 6], all_open_json: false },
    ]);
  }
});
