// What is on show, and what the user is pointing at.

import { signal } from "@preact/signals";
import * as v from "valibot";
import { describe } from "../../runtime/protocol";
import { preference } from "./preferences";

export const PANES = ["prompt", "parse", "compare", "run"] as const;
export type Pane = (typeof PANES)[number];

export const pane = preference("pane", v.picklist(PANES), "prompt", "sessionStorage");
export const composeView = preference("compose-view", v.picklist(["cards", "json"]), "cards");
export const promptView = preference("prompt-view", v.picklist(["text", "tokens", "ids"]), "text");
export const theme = preference("theme", v.picklist(["system", "light", "dark"]), "system");

/** A narrow screen shows either the conversation or the pane. */
export const showsConversation = signal(true);

/** How much of the page an open log takes. A narrow screen has no half. */
export const logSize = signal<"folded" | "half" | "full">("half");

/** The row of the worker's log that is laid out in the place of the panes. */
export const inspectedRow = signal<number | null>(null);

/** Makes the log give way, so that the panes can be seen. */
export function showPanes(): void {
  inspectedRow.value = null;
  if (matchMedia("(max-width: 820px)").matches) logSize.value = "folded";
  else if (logSize.value === "full") logSize.value = "half";
}

export function showPane(next: Pane): void {
  showPanes();
  pane.value = next;
  showsConversation.value = false;
}

/** The id of the card whose message is lit on both sides. */
export const pointed = signal<number | null>(null);

/** A card that should scroll into view once it is drawn, and whether it takes the focus. */
export const wanted = signal<{ id: number; focus: boolean } | null>(null);

export function revealCard(id: number | undefined): void {
  if (id === undefined) return;
  composeView.value = "cards";
  showPanes();
  showsConversation.value = true;
  pointed.value = id;
  wanted.value = { id, focus: true };
}

export const dialog = signal<
  "conversations" | "examples" | "open" | "export" | "share" | "read" | "mask" | null
>(null);
export const closeDialog = () => (dialog.value = null);

export interface Question {
  title: string;
  text: string;
  /** The label of the button that says yes. */
  action: string;
  run: () => void;
  decline?: () => void;
}

/** Asks before a step that cannot be undone. */
export const question = signal<Question | null>(null);

export interface Toast {
  text: string;
  problem?: boolean;
  /** It stays until it is replaced or dismissed, as a problem does. */
  lasting?: boolean;
  action?: { label: string; run: () => void };
}

export const toast = signal<Toast | null>(null);

// Behind a dialog, its button could be seen and not pressed.
dialog.subscribe((name) => name && toast.peek()?.action && (toast.value = null));

export function complain(error: unknown): void {
  toast.value = { text: describe(error), problem: true };
}
