// What the page is for, until the user puts it away.

import { FileCode2, Play, ScanText, X } from "lucide-preact";
import * as v from "valibot";
import { preference } from "../state/preferences";
import { dialog, showPane, type Pane } from "../state/view";
import { Button } from "../ui/controls";

const isDismissed = preference("welcomed", v.boolean(), false);

function show(pane: Pane, field: string): void {
  showPane(pane);
  requestAnimationFrame(() => document.querySelector<HTMLElement>(`#panel ${field}`)?.focus());
}

function askForRequest(): void {
  showPane("prompt");
  dialog.value = "open";
}

export function Welcome() {
  if (isDismissed.value) return null;
  return (
    <section class="welcome" aria-label="Welcome">
      <p>
        <b>See what gpt-oss really reads and writes:</b> your OpenAI-style request reaches it as a
        prompt in the Harmony format.
      </p>
      <div class="row wraps">
        <Button look="outline" icon={FileCode2} onClick={askForRequest}>
          See my request's prompt
        </Button>
        <Button look="outline" icon={ScanText} onClick={() => show("parse", "textarea")}>
          Read raw output
        </Button>
        <Button look="outline" icon={Play} onClick={() => show("run", ":is(.ways button, input)")}>
          Run a model
        </Button>
      </div>
      <Button icon={X} label="Hide this for good" onClick={() => (isDismissed.value = true)} />
    </section>
  );
}
