// Bundles the sources into a site that harmony/site/build.py has filled with Python's part.
// usage: node build.js SITE FACTS_JSON DOCS
import { createHash } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import * as esbuild from "esbuild";
import { readManual, writeManual } from "./manual.js";

const site = path.resolve(process.argv[2]);
const facts = JSON.parse(process.argv[3]);
const bundledFiles = new Set();

const inSite = (file) => path.relative(site, path.resolve(file)).replaceAll(path.sep, "/");
const listed = (folder) => fs.readdirSync(path.join(site, folder)).map((n) => `${folder}/${n}`);

function digest(files) {
  const hash = createHash("sha256");
  for (const file of files) hash.update(fs.readFileSync(file));
  return hash.digest("hex").slice(0, 12);
}

/** Returns each entry point's path in the site. */
async function bundle(entryPoints, options = {}) {
  const { metafile } = await esbuild.build({
    entryPoints,
    outdir: site,
    bundle: true,
    minify: true,
    metafile: true,
    format: "esm",
    target: "es2022",
    assetNames: "assets/[name]-[hash]",
    chunkNames: "assets/[name]-[hash]",
    loader: { ".woff2": "file", ".svg": "file" },
    define: { BUILD: JSON.stringify(facts) },
    ...options,
  });
  for (const file of Object.keys(metafile.inputs)) bundledFiles.add(file);
  const outputs = Object.entries(metafile.outputs);
  return Object.fromEntries(outputs.map(([file, { entryPoint }]) => [entryPoint, inSite(file)]));
}

const require = createRequire(import.meta.url);

/** Copies files as their makers built them, to a folder that is named for their contents. */
function publish(...files) {
  const folder = `runtime/${digest(files)}`;
  fs.mkdirSync(path.join(site, folder));
  for (const file of files) fs.copyFileSync(file, path.join(site, folder, path.basename(file)));
  return folder;
}

function publishInference() {
  const library = path.dirname(require.resolve("@huggingface/transformers"));
  bundledFiles.add(library);
  return publish(
    path.join(library, "transformers.min.js"),
    require.resolve("onnxruntime-web/ort-wasm-simd-threaded.asyncify.mjs"),
    require.resolve("onnxruntime-web/ort-wasm-simd-threaded.asyncify.wasm"),
  );
}

/** The list of Pyodide's own packages, with their hashes, and the address of their files. */
function publishDistribution() {
  const lock = require.resolve("pyodide/pyodide-lock.json");
  const { version } = require("pyodide/package.json");
  const url = `https://cdn.jsdelivr.net/pyodide/v${version}/full/`;
  const folder = `runtime/${digest([lock])}`;
  fs.mkdirSync(path.join(site, folder));
  fs.copyFileSync(lock, path.join(site, folder, "distribution.json"));
  return { url, lock: `${folder}/distribution.json` };
}

function writeLicences() {
  const folders = [...bundledFiles].map(
    (file) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file.replaceAll(path.sep, "/"))?.[0],
  );
  const sections = [...new Set(folders)].filter(Boolean).map((folder) => {
    const { name, version, license } = JSON.parse(fs.readFileSync(`${folder}/package.json`));
    const file = fs.readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    const text = file ? fs.readFileSync(`${folder}/${file}`, "utf8") : "";
    return `${name} ${version} (${license})\n\n${text}`;
  });
  const all = [fs.readFileSync("THIRD-PARTY.txt", "utf8"), ...sections.sort()];
  fs.writeFileSync(path.join(site, "THIRD-PARTY.txt"), all.join(`\n${"=".repeat(80)}\n`));
}

const hashed = { entryNames: "assets/[name]-[hash]" };
const startFiles = [...listed(facts.pyodide), facts.wheel, facts.vocabulary];
const fetched = startFiles.filter((file) => !file.endsWith(".mjs")); // Modules are imported.
facts.sizes = Object.fromEntries(fetched.map((f) => [f, fs.statSync(path.join(site, f)).size]));
facts.inference = publishInference();
facts.tiktoken = `${publish(require.resolve("tiktoken/lite/tiktoken_bg.wasm"))}/tiktoken_bg.wasm`;

const worker = "src/runtime/worker.ts";
facts.worker = (await bundle({ python: worker }, hashed))[worker];

// The sandbox's frame inherits the page's policy, which so has to name the frame's script.
const sandbox = "src/sandbox/worker.ts";
const frame = esbuild.transformSync(fs.readFileSync("src/sandbox/frame.js"), { minify: true }).code;
const frameHash = `sha256-${createHash("sha256").update(frame).digest("base64")}`;
const sandboxWorker = (await bundle({ sandbox }, { ...hashed, format: "iife" }))[sandbox];
Object.assign(facts.sandbox, { frame, frameHash, worker: sandboxWorker });
facts.sandbox.distribution = publishDistribution();

const manual = readManual(process.argv[4]);
facts.codes = manual.codes;

const manualStyles = "src/page/styles/manual.css";
const page = await bundle(
  { page: "src/page/main.tsx", styles: "src/page/styles/index.css", manual: manualStyles },
  { ...hashed, splitting: true },
);
const pageAssets = listed("assets");
page["src/page/logo.svg"] = pageAssets.find((file) => file.endsWith(".svg"));
const html = fs.readFileSync("index.html", "utf8").replace(/src\/page\/[^"]+/g, (s) => page[s]);
fs.writeFileSync(
  path.join(site, "index.html"),
  html
    .replace("sha256-of-the-frame", frameHash)
    .replace("url-of-the-distribution", facts.sandbox.distribution.url),
);
const logo = page["src/page/logo.svg"];
writeManual(manual, path.join(site, "manual"), { styles: page[manualStyles], logo });

await bundle({
  harmony: "src/embed/index.ts",
  bridge: "src/bridge/worker.ts",
  "harmony-tokenizer": "src/runtime/tokenizer.ts",
});
const styles = "src/embed/conversation.css";
facts.elementStyles = (await bundle({ element: styles }, hashed))[styles];
await bundle({ "harmony-conversation": "src/embed/conversation.tsx" }, { splitting: true });
fs.copyFileSync("src/embed/harmony.d.ts", path.join(site, "harmony.d.ts"));

async function writeServiceWorker(name, source, root, offline) {
  const release = digest(offline.map((file) => path.join(site, file)));
  Object.assign(facts, { root, offline, release });
  await bundle({ [name]: source }, { format: "iife" });
}

/** Puts our service worker in place of JupyterLite's, and has each of its pages start that. */
async function keepNotebooksOffline() {
  const inLite = (file) => path.join(site, "lite", file);
  fs.renameSync(inLite("service-worker.js"), inLite("jupyterlite-service-worker.js"));
  await bundle({ "lite/offline": "src/offline/notebooks-page.ts" });
  const starter = inLite("config-utils.js");
  fs.writeFileSync(starter, `import "./offline.js";\n${fs.readFileSync(starter, "utf8")}`);

  const isFetched = (file) => !/\.(eot|ttf|map)$|fa-[^/]*\.svg$|(^|\/)\./.test(file);
  const files = fs.readdirSync(inLite(""), { recursive: true }).map(inLite).sort();
  const lite = files
    .filter((file) => fs.statSync(file).isFile())
    .map(inSite)
    .filter(isFetched);
  const offline = [...lite, ...listed(facts.pyodide), facts.vocabulary, "bridge.js"];
  await writeServiceWorker("lite/service-worker", "src/offline/notebooks-worker.ts", "..", offline);
}

await writeServiceWorker("service-worker", "src/offline/service-worker.ts", ".", [
  "index.html",
  "harmony.js",
  "bridge.js",
  "harmony-tokenizer.js",
  ...pageAssets,
  ...listed("manual"),
  ...startFiles,
  facts.later,
  facts.sandbox.distribution.lock,
]);
if (facts.notebooks) await keepNotebooksOffline();
writeLicences();
