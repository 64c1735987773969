import assert from "node:assert/strict";
import { test } from "node:test";
import { fromShared, fromStored, newDraft, toShared, toStored } from "../src/page/state/draft";

const VARIANT = { name: "B", effort: "", instructions: "", model: "big", server: "https://b.test" };
const storedWith = (workbench) => ({ ...toStored(newDraft([])), workbench });

test("a server's address stays in storage, and neither enters nor leaves by a link", () => {
  const stored = storedWith({ variants: [VARIANT] });
  const withoutServer = [{ ...VARIANT, server: "" }];
  assert.deepEqual(fromStored(stored).workbench.variants, [VARIANT]);
  assert.deepEqual(fromShared(stored).workbench.variants, withoutServer);
  assert.deepEqual(toShared(fromStored(stored)).workbench.variants, withoutServer);
});

test("code that no field would show is left out, wherever a draft comes from", () => {
  const code = { kind: "python", text: "1" };
  const stored = storedWith({
    answers: { python: code, "functions.f": code },
    checks: [
      { kind: "not_python", value: "1" },
      { kind: "python", value: "1 #\r\n+ 2" },
    ],
  });
  for (const { workbench } of [fromStored(stored), fromShared(stored)]) {
    assert.deepEqual(workbench.answers, { "functions.f": code });
    assert.deepEqual(workbench.checks, [{ kind: "python", value: "1 #+ 2" }]);
  }
});

test("a new draft keeps its tools' types, and a stored one keeps its own choice", () => {
  const stored = toStored(newDraft([]));
  assert.equal(stored.options.schemas, "full");
  const options = { ...stored.options, schemas: "reference" };
  assert.equal(fromStored({ ...stored, options }).options.schemas, "reference");
});
