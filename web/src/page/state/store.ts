// The document on show, and the edits that the views make to it.

import { batch, computed, effect, signal } from "@preact/signals";
import { Doc } from "./documents";
import {
  newDraft,
  toCard,
  type Card,
  type Draft,
  type Options,
  type StoredCard,
  type Workbench,
} from "./draft";
import { inspectedRow, toast, type Toast } from "./view";

export const current = signal(new Doc(newDraft([])));
export const draft = computed(() => current.value.draft.value);
export const cards = computed(() => draft.value.messages);
export const options = computed(() => draft.value.options);

current.subscribe(() => (inspectedRow.value = null));

/** The document that was on show when one was opened. Undo leads back to it. */
const openedFrom = new WeakMap<Doc, Doc>();

export const origin = computed(() => {
  const doc = openedFrom.get(current.value);
  return doc?.deleted.value ? undefined : doc;
});

/** Shows a new document in front of `from`, which stays as it is. */
export function open(doc: Doc, from = current.peek()): void {
  if (from !== doc) openedFrom.set(doc, from);
  current.value = doc;
}

export const canUndo = computed(() => current.value.past.value.length > 0 || !!origin.value);
export const canRedo = computed(() => current.value.future.value.length > 0);

export function undo(): void {
  const [doc, earlier] = [current.value, origin.value];
  if (doc.past.value.length || !earlier) {
    doc.undo();
    return;
  }
  batch(() => {
    current.value = earlier;
    const again = { label: "Open it again", run: () => open(doc) };
    toast.value = { text: `Went back from “${doc.title.value}”.`, action: again };
  });
}

export const redo = () => current.value.redo();

/** Says what was just done, and offers to undo it until something else is. */
export function announce(text: string, undoIt: () => void = undo): void {
  const offer: Toast = (toast.value = { text, action: { label: "Undo", run: undoIt } });
  const [doc, steps] = [current.peek(), current.peek().past.peek()];
  const stop = effect(() => {
    if (current.value === doc && doc.past.value === steps) return;
    if (toast.peek() === offer) toast.value = null;
    stop();
  });
}

export function edit(change: Partial<Draft>, field?: unknown): void {
  const { aside } = draft.value;
  current.value.edit(change, field);
  if (!change.aside && draft.value.aside !== aside) {
    announce("The unfinished JSON was set aside. It is below the last message.");
  }
}

export const setOptions = (change: Partial<Options>) =>
  edit({ options: { ...options.value, ...change } });

export function editCard(id: number, change: Partial<StoredCard>): void {
  // Text that the user has finished is no longer cut.
  const changed = "content" in change ? { ...change, cut: undefined } : change;
  const messages = cards.value.map((card) => (card.id === id ? { ...card, ...changed } : card));
  // Only typing runs together: two clicks on one button are two steps.
  const source = document.activeElement;
  const typing = source?.matches("textarea, input:not([type=checkbox], [type=radio]), .editor");
  edit({ messages }, typing ? source : undefined);
}

export function insertCards(messages: StoredCard[], index = cards.value.length): Card[] {
  const added = messages.map(toCard);
  edit({ messages: cards.value.slice(0, index).concat(added, cards.value.slice(index)) });
  return added;
}

export const removeCard = (id: number) =>
  edit({ messages: cards.value.filter((card) => card.id !== id) });

export const indexOfCard = (id: number) => cards.value.findIndex((card) => card.id === id);

export function moveCard(id: number, to: number): void {
  const from = indexOfCard(id);
  const card = cards.value[from];
  if (!card || to === from || to < 0 || to >= cards.value.length) return;
  edit({ messages: cards.value.toSpliced(from, 1).toSpliced(to, 0, card) });
}

/** Where the assistant's last turn starts, or the length if the messages do not end with one. */
export const lastTurnOf = (messages: Card[]) =>
  messages.findLastIndex(({ role }) => role !== "assistant") + 1;

export const workbench = computed(() => draft.value.workbench);

/** Typing that goes on in one `field` is one step to undo. */
export const setWorkbench = (change: Partial<Workbench>, field?: string) =>
  edit({ workbench: { ...workbench.value, ...change } }, field);
