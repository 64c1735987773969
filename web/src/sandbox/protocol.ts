// The messages between the page and its sandbox. What comes from the sandbox is never trusted.

export type ToSandbox = { job: string } | { file: string; data: ArrayBuffer | null };

export type FromSandbox =
  { ready: true } | { wants: string } | { result: string } | { crashed: string };
