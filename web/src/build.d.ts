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
  notebooks: boolean;
  offline: string[];
};

declare module "*.svg" {
  const path: string;
  export default path;
}
