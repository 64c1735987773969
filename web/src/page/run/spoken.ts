// Spoken answers, kept to be played again and saved. Each is found by its text.

import * as v from "valibot";
import * as database from "../state/database";
import { preference } from "../state/preferences";

const PREFIX = "harmony.speech.";
const MAX_KEPT = 30;

/** `wav` is in base64. */
const Spoken = v.object({ version: v.literal(1), text: v.string(), wav: v.string() });

/** The digests of the texts that have audio, newest first. A card looks here before it loads any. */
const digests = preference("spoken", v.array(v.string()), []);

/** FNV-1a. A record also holds its text, so a clash costs a recording and never plays a wrong one. */
function digestOf(text: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return `${text.length}.${hash >>> 0}`;
}

export const hasAudio = (text: string) =>
  digests.value.length > 0 && digests.value.includes(digestOf(text));

export async function loadAudio(text: string): Promise<string | undefined> {
  const record = await database.load(PREFIX + digestOf(text));
  return v.is(Spoken, record) && record.text === text ? record.wav : undefined;
}

function forget(unwanted: string[]): void {
  digests.value = digests.value.filter((digest) => !unwanted.includes(digest));
  database.remove(unwanted.map((digest) => PREFIX + digest)).catch(() => undefined);
}

export const forgetAudio = (text: string) => forget([digestOf(text)]);

export function keepAudio(text: string, wav: string): void {
  const digest = digestOf(text);
  database.save(PREFIX + digest, () => ({ version: 1, text, wav }));
  void database.flush();
  digests.value = [digest, ...digests.value.filter((other) => other !== digest)];
  if (digests.value.length > MAX_KEPT) forget(digests.value.slice(MAX_KEPT));
}
