// Which packages a piece of Python needs. It is read as text, since it may hold a notebook's magics.

import type { Package, Packages } from "../../sandbox/protocol";

const STATEMENT =
  /(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))/gm;
const BY_A_STRING = /\b(?:__import__|import_module)\(\s*["'](\w+)/g;
/** pandas and sympy import matplotlib only once they are asked to plot. */
const PLOTTING = /\.(plot|hist|boxplot)\b/;

/** The first name of each module that the code imports, and of any `atHand` that it mentions. */
export function modulesIn(code: string, atHand: Packages): string[] {
  const stated = [...code.matchAll(STATEMENT)].flatMap(([, from, list = ""]) =>
    from ? [from] : list.split(",").map((item) => /\w+/.exec(item)?.[0] ?? ""),
  );
  const named = [...code.matchAll(BY_A_STRING)].map(([, name = ""]) => name);
  const implied = PLOTTING.test(code) ? ["matplotlib"] : [];
  // As in `lambdify(x, f, "numpy")`. They cost no question, so a wrong guess does no harm.
  const words = new Set(code.match(/\w+/g));
  const mentioned = Object.values(atHand).flatMap(({ imports }) =>
    imports.filter((name) => words.has(name)),
  );
  return [...new Set([...stated, ...named, ...implied, ...mentioned])].filter(Boolean);
}

export const providerOf = (module: string, packages: Packages) =>
  Object.values(packages).find(({ imports }) => imports.includes(module));

/** The packages that provide these modules, with all that they depend on. */
export function packagesFor(modules: string[], packages: Packages): Package[] {
  const found = new Set(modules.flatMap((module) => providerOf(module, packages) ?? []));
  for (const { depends } of found) {
    for (const name of depends) {
      const needed = packages[name.toLowerCase().replace(/[-_.]+/g, "-")];
      if (needed) found.add(needed);
    }
  }
  return [...found];
}
