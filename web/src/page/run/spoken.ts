// Spoken answers, kept to be played again and saved. Each is found by its text.

import * as v from "valibot";
import { digestOf } from "../../digest";
import * as database from "../state/database";
import { preference } from "../state/preferences";

const PREFIX = "harmony.speech.";
const MAX_KEPT = 30;

/** `wav` is in base64. With `text`, a clash of digests costs a recording and plays no wrong one. */
const Spoken = v.object({ version: v.literal(1), text: v.string(), wav: v.string() });

/** The digests of the texts that have audio, newest first. A card looks here before it loads any. */
const digests = preference("spoken", v.array(v.string()), []);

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
