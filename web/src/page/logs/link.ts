// Links to a file elsewhere: "#open=URL&row=N". One only fills in the Open dialog, since following
// a link must not make the browser call another host.

import { signal } from "@preact/signals";
import { site } from "../state/python";
import { dialog } from "../state/view";

/** The address in the Open dialog. */
export const fileLink = signal<{ url: string; row?: number; isFromLink?: boolean }>({ url: "" });

export const linkTo = (url: string, row: number) =>
  `${site.href}#open=${encodeURIComponent(url)}${row ? `&row=${row + 1}` : ""}`;

/** Whether the fragment is such a link. */
export function followLinkToFile(fragment: string): boolean {
  if (!fragment.startsWith("#open=")) return false;
  const fields = new URLSearchParams(fragment.slice(1));
  const row = Math.max(0, parseInt(fields.get("row") ?? "") - 1) || 0;
  fileLink.value = { url: fields.get("open") ?? "", row, isFromLink: true };
  dialog.value = "open";
  return true;
}
