// Reads the JSON editor's text into cards. It runs whether or not the editor is on show.

import { computed } from "@preact/signals";
import type { Doc } from "./documents";
import { matchCards, unreadJson } from "./draft";
import { python, query } from "./python";
import { current, draft } from "./store";

const unread = computed(() => unreadJson(draft.value));

export async function readJson({ doc, text }: { doc: Doc; text: string }): Promise<void> {
  const is_source = doc.draft.peek().json_is_source;
  const { messages, ...rest } = await python.call("files.read", { text, is_source });
  const before = doc.draft.peek();
  if (unreadJson(before) !== text) return;
  // Messages that did not change keep their cards, so that only the rest is rendered again.
  const next = matchCards(before.messages, messages);
  const same =
    next.length === before.messages.length && next.every((c, at) => c === before.messages[at]);
  doc.amend({ ...rest, json_read: true, ...(!same && { messages: next }) });
}

const reading = query(
  () => (unread.value === null ? null : { doc: current.value, text: unread.value }),
  readJson,
);

export const startJsonReader = reading.start;

/** Why the text cannot be read. It stays while a newer text is tried. */
export const jsonFailure = computed(() =>
  unread.value === null ? undefined : reading.answer.value.failure,
);
export const jsonPending = computed(() => unread.value !== null && reading.pending.value);
