// Small settings that belong to this browser and never enter a share link.

import { effect, signal, type Signal } from "@preact/signals";
import * as v from "valibot";

type Area = "localStorage" | "sessionStorage";

/** Storage throws where the user has blocked it. */
export function readStored(area: Area, key: string): string | null {
  try {
    return window[area].getItem(key);
  } catch {
    return null;
  }
}

/** Returns false if the storage is blocked or full. */
export function writeStored(area: Area, key: string, text: string): boolean {
  try {
    window[area].setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

export function removeStored(area: Area, key: string): void {
  if (readStored(area, key) !== null) window[area].removeItem(key);
}

export function storedKeys(area: Area): string[] {
  try {
    return Object.keys(window[area]);
  } catch {
    return [];
  }
}

export function preference<T>(
  name: string,
  schema: v.GenericSchema<T>,
  fallback: NoInfer<T>,
  area: Area = "localStorage",
): Signal<T> {
  const key = `harmony.v1.${name}`;
  let initial: T = fallback;
  try {
    initial = v.parse(schema, JSON.parse(readStored(area, key) ?? ""));
  } catch {
    // Not set, or not a value that this release knows.
  }
  const value = signal(initial);
  let changed = false;
  effect(() => {
    changed ||= value.value !== initial;
    if (changed) writeStored(area, key, JSON.stringify(value.value));
  });
  return value;
}
