import assert from "node:assert/strict";
import { test } from "node:test";
import lock from "pyodide/pyodide-lock.json";
import { modulesIn, packagesFor } from "../src/page/workbench/imports";

const needed = (code) => packagesFor(modulesIn(code, {}), lock.packages).map(({ name }) => name);

test("each way to import names its module, and a mere word does not", () => {
  const code = `import os, pandas as pd
if x: from scipy.stats import norm
a = __import__("sklearn.svm"); import PIL.Image  # from regex, a click
`;
  assert.deepEqual(modulesIn(code, {}).sort(), ["PIL", "os", "pandas", "scipy", "sklearn"]);
});

test("a package of the distribution comes with all that it needs", () => {
  assert.deepEqual(needed("import json, sqlite3, hashlib"), []);
  for (const name of ["pandas", "numpy", "six", "matplotlib", "Pillow"]) {
    assert.ok(needed("import pandas\npandas.Series([1]).plot()").includes(name), name);
  }
});
