/** What build.js knows about the site. Paths are relative to the site's root. */
declare const BUILD: {
  version: string;
  /** A digest of everything in `offline`. */
  release: string;
  pyodide: string;
  wheel: string;
  /** The modules that the first prompt does not need. */
  later: string;
  vocabulary: string;
  /** The size of each file that is fetched to start Python. */
  sizes: Record<string, number>;
  worker: string;
  /** The folder of transformers.js and ONNX Runtime. */
  inference: string;
  /** tiktoken's WebAssembly. */
  tiktoken: string;
  /** The style sheet of <harmony-conversation>. */
  elementStyles: string;
  notebooks: boolean;
  /** The page of the manual that explains each code of a finding. */
  codes: Record<string, string>;
  sandbox: {
    /** The frame's script as text, and its digest as a policy names it. */
    frame: string;
    frameHash: string;
    worker: string;
    /** Where the packages' wheels are. */
    folder: string;
    packages: import("./sandbox/protocol").Packages;
    /** Pyodide's own packages: where their files are, and the site's copy of their list. */
    distribution: { url: string; lock: string };
  };
  /** For a service worker: the way from its scope to the site's root, and what it keeps. */
  root: string;
  offline: string[];
};

declare module "*.svg" {
  const path: string;
  export default path;
}
