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
  sandbox: {
    /** The frame's script as text, and its digest as a policy names it. */
    frame: string;
    frameHash: string;
    worker: string;
    /** Where the packages' wheels are. */
    folder: string;
    packages: Record<string, { name: string; file_name: string; imports: string[] }>;
  };
  /** For a service worker: the way from its scope to the site's root, and what it keeps. */
  root: string;
  offline: string[];
};

declare module "*.svg" {
  const path: string;
  export default path;
}
