// Checks what callers of harmony.js pass, so that a wrong argument is answered by its name.

import { HarmonyError } from "../runtime/client";

type Check = [wanted: string, fits: (value: unknown) => boolean];

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
const isId = (id: unknown) => Number.isInteger(id) || typeof id === "bigint";

export const TEXT: Check = ["a string", (value) => typeof value === "string"];
export const IDS: Check = ["token ids", (value) => isList(value) && Array.from(value).every(isId)];
export const ID: Check = ["a token id", isId];
export const OBJECT: Check = ["an object", (value) => typeof value === "object" && value !== null];
export const BOOLEAN: Check = ["true or false", (value) => typeof value === "boolean"];
export const FUNCTION: Check = ["a function", (value) => typeof value === "function"];
export const NAMES: Check = [
  "an array of names",
  (value) => Array.isArray(value) && value.every(TEXT[1]),
];
export const BYTES: Check = [
  "bytes",
  (value) => value instanceof Uint8Array || value instanceof ArrayBuffer,
];
export const ITERABLE: Check = [
  "an iterable, a stream or a Response",
  (value) =>
    !(value instanceof Promise) &&
    [Symbol.iterator, Symbol.asyncIterator, "getReader"].some((key) => key in Object(value)),
];

export const oneOf = (...choices: string[]): Check => [
  `one of ${choices.join(", ")}`,
  (value) => choices.includes(value as string),
];

function shown(value: unknown): string {
  if (value instanceof Promise) return "a Promise (await it first)";
  if (isList(value)) return `an array that starts [${String(Array.from(value).slice(0, 5))}]`;
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  return typeof value === "object" && value ? "an object" : String(value).slice(0, 40);
}

export function refuse(message: string): never {
  throw new HarmonyError({ message });
}

/** `name` is such as "parse: output". */
export function check(name: string, value: unknown, ...checks: Check[]): void {
  if (!(value instanceof Promise) && checks.some(([, fits]) => fits(value))) return;
  refuse(`${name} must be ${checks.map(([wanted]) => wanted).join(" or ")}, not ${shown(value)}.`);
}

/** Other keys are left alone: one object may serve several calls. */
export function checkOptions(method: string, options: object, checks: Record<string, Check>): void {
  check(`${method}: options`, options, OBJECT);
  for (const [name, fitting] of Object.entries(checks)) {
    const value = (options as Record<string, unknown>)[name];
    if (value !== undefined && value !== null) check(`${method}: ${name}`, value, fitting);
  }
}
