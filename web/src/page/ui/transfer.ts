// The clipboard, downloads and the file picker.

import { toast } from "../state/view";

/** Returns false where the browser withholds the clipboard, as it does over plain HTTP. */
export async function copyText(text: string, what: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    toast.value = { text: `Copied ${what}.` };
    return true;
  } catch {
    const remedy = "Select the text and copy it, or download it from Export.";
    toast.value = { text: `The browser did not allow copying. ${remedy}`, problem: true };
    return false;
  }
}

export function download(content: string | Blob, name: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function pickFiles(
  settings: { accept?: string; webkitdirectory?: boolean },
  use: (files: File[]) => void,
): void {
  const input = Object.assign(document.createElement("input"), { type: "file" }, settings);
  input.onchange = () => use([...(input.files ?? [])]);
  input.click();
}
