// The messages between the page and its sandbox. What comes from the sandbox is never trusted.

/** An entry of Pyodide's lock file. */
export interface Package {
  name: string;
  file_name: string;
  sha256: string;
  imports: string[];
  depends: string[];
}
export type Packages = Record<string, Package>;

/** The sandbox asks for the list of its packages by this name, and for each one under this folder. */
export const PACKAGE_LIST = "packages.json";
export const PACKAGE_FOLDER = "packages/";

/** A job comes with the names of the packages to load first. */
export type ToSandbox =
  { job: string; packages: string[] } | { file: string; data: ArrayBuffer | null };

export type FromSandbox =
  { ready: true } | { wants: string } | { result: string } | { crashed: string };
