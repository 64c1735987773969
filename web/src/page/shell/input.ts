// What works anywhere on the page: shortcuts, double clicks, pasting and dropping.

import { signal } from "@preact/signals";
import { describe } from "../../runtime/protocol";
import { run } from "../run/runner";
import { openFile, openText, prepareToOpen } from "../state/files";
import { python } from "../state/python";
import { current, redo, undo } from "../state/store";
import { complain, dialog, showPane, toast } from "../state/view";
import { textToOpen } from "./dialogs";
import { keepFocus, TEXT_FIELDS } from "./focus";

export const dragging = signal(false);

/** Fields whose text is not part of the draft keep the browser's own undo. */
const NOT_THE_DRAFT = ".title, .address, .speak, .dataset, .log";

/** What is behind a dialog cannot be seen, so no key may change it. */
const inDialog = () => document.querySelector("dialog[open]") !== null;

/** Presses the last Cancel or Stop on the screen. Dialogs and menus close by themselves. */
function cancel(): void {
  if (inDialog() || document.querySelector(".menu:popover-open")) return;
  const buttons = [...document.querySelectorAll<HTMLElement>("[aria-keyshortcuts=Escape]")];
  buttons.findLast((button) => button.getClientRects().length)?.click();
}

function onKeyDown(event: KeyboardEvent): void {
  if (event.key === "Escape" && !event.defaultPrevented && !event.isComposing) cancel();
  if (event.defaultPrevented || !(event.ctrlKey || event.metaKey) || event.altKey) return;
  if (inDialog()) return;
  const target = event.target as Element;
  const key = event.key.toLowerCase();
  const ownUndo = target.closest(NOT_THE_DRAFT) && target.closest(TEXT_FIELDS);
  if (key === "enter") void (event.repeat || run());
  else if (key === "z" && !ownUndo) (event.shiftKey ? redo : undo)();
  else if (key === "y" && !ownUndo) redo();
  else return;
  event.preventDefault();
}

let firstClicked: Element | null = null;

/** A double click's second half lands on the same button, or on whichever has taken its place. */
function onClick(event: MouseEvent): void {
  const button = (event.target as Element).closest("button");
  if (event.detail < 2) firstClicked = button;
  else if (button && !(button === firstClicked && button.dataset.repeats)) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function open(event: Event, data: DataTransfer | null): void {
  const [files, text] = [[...(data?.files ?? [])], data?.getData("text/plain")];
  const inField = event.target instanceof Element && event.target.closest(TEXT_FIELDS);
  if (inField && text && event.type === "paste" && !inDialog()) void noticeRequest(text, inField);
  if (files.length && !(inField && text)) void openEach(files);
  else if (!text?.trim() || inField || event.type !== "paste") return;
  else if (dialog.value === "open") textToOpen.value += text;
  else if (!inDialog()) openText(text).catch(complain);
  event.preventDefault();
  event.stopPropagation();
}

/** Parse and Compare have no use for a request, so it opens. In a message it may be meant. */
async function noticeRequest(text: string, field: Element): Promise<void> {
  if (!/^\s*([{[`]|curl\b)/.test(text) || field.closest(".json-view")) return;
  const doc = current.value;
  const isRequest = await python.call("files.is_request", { text }).catch(() => false);
  if (!isRequest || current.value !== doc) return;
  const run = () => void openText(text).then(() => showPane("prompt"), complain);
  if (field.closest(".source")) run();
  else toast.value = { text: "You pasted a request.", action: { label: "See its prompt", run } };
}

async function openEach(files: File[]): Promise<void> {
  const faults: string[] = [];
  for (const file of files)
    await openFile(file).catch((error: unknown) => faults.push(describe(error)));
  if (faults.length) complain(faults.join("\n"));
}

export function listenForInput(): void {
  keepFocus();
  window.addEventListener("keydown", onKeyDown);
  window.addEventListener("click", onClick, true);
  window.addEventListener("paste", (event) => open(event, event.clipboardData), true);
  window.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (!dragging.value) prepareToOpen();
    dragging.value = true;
  });
  window.addEventListener("dragleave", (event) => event.relatedTarget ?? (dragging.value = false));
  window.addEventListener(
    "drop",
    (event) => {
      dragging.value = false;
      open(event, event.dataTransfer);
    },
    true,
  );
}
