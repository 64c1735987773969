import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULT_WORKBENCH } from "../src/page/state/draft";
import { numberIn, toolsPlan, variantsPlan } from "../src/page/workbench/plan";

const workbenchWith = (change) => ({ ...DEFAULT_WORKBENCH, ...change });

test("only the text of an answer whose kind is Python is sent as code", () => {
  const answers = {
    a: { kind: "python", text: "1" },
    b: { kind: "fixed", text: "2" },
    c: { kind: "typed", text: "3" },
  };
  const { code, results } = toolsPlan(workbenchWith({ answers }));
  assert.deepEqual({ code, results }, { code: { a: "1" }, results: { b: "2" } });
});

test("a number is read as people type it, and is refused by its label", () => {
  for (const runs of ["1000", "1,000", " 1k "]) {
    assert.equal(numberIn(workbenchWith({ runs }), "runs"), 1000);
  }
  for (const runs of ["", "0", "1,5", "1.5", "1001", "ten"]) {
    assert.throws(() => numberIn(workbenchWith({ runs }), "runs"), /Runs of each must be/);
  }
});

test("each variant needs a name of its own", () => {
  const blank = { effort: "", instructions: "", model: "", server: "" };
  const planOf = (name) => variantsPlan(workbenchWith({ variants: [{ ...blank, name }] }));
  assert.equal(planOf(" Low ")[1].name, "Low");
  for (const name of ["", "As shown"]) assert.throws(() => planOf(name), /a name of its own/);
});
