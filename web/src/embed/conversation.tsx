// <harmony-conversation>: the playground's reading view, for any page.

import { render } from "preact";
import { Markdown } from "../page/logs/Markdown";
import { RowView } from "../page/logs/RowView";
import { Alert, Verdict } from "../page/ui/controls";
import { PythonClient } from "../runtime/client";
import { describe } from "../runtime/protocol";
import * as is from "./arguments";

const NAME = "harmony-conversation";
const VIEW = is.oneOf("markdown", "plain", "mask", "source");
const site = new URL(".", import.meta.url);

// All elements share one, which the first to need it starts.
let python: PythonClient | undefined;

function startPython(): PythonClient {
  return new PythonClient(site, ({ state }) => {
    if (state === "failed") python = undefined;
  });
}

async function download(address: string): Promise<[string, Blob]> {
  const response = await fetch(address).catch(() =>
    is.refuse(`${address} could not be fetched. Its host may have to allow this page (CORS).`),
  );
  if (!response.ok) is.refuse(`${address} could not be fetched: ${response.status}.`);
  return [new URL(address, document.baseURI).pathname, await response.blob()];
}

class ConversationElement extends HTMLElement {
  static observedAttributes = ["src", "view"];

  readonly #sheets = document.createElement("div");
  #conversation: unknown;
  #latest = 0;

  constructor() {
    super();
    const href = new URL(BUILD.elementStyles, site).href;
    const styles = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
    this.#sheets.className = "sheets";
    this.attachShadow({ mode: "open" }).append(styles, this.#sheets);
    // A value that was set before this script ran would hide the accessors.
    if (Object.hasOwn(this, "conversation")) {
      const early = this.conversation;
      Reflect.deleteProperty(this, "conversation");
      this.conversation = early;
    }
  }

  get conversation(): unknown {
    return this.#conversation;
  }

  set conversation(value: unknown) {
    this.#conversation = value;
    void this.#show();
  }

  attributeChangedCallback(): void {
    void this.#show();
  }

  async #show(): Promise<void> {
    const request = ++this.#latest;
    await Promise.resolve(); // Changes that are made together are shown once.
    if (request !== this.#latest) return;
    this.#sheets.ariaBusy = "true";
    if (!this.#sheets.firstChild) render(<p class="muted">Loading…</p>, this.#sheets);
    const drawn = await this.#draw().catch((error: unknown) => <Alert>{describe(error)}</Alert>);
    if (request !== this.#latest) return;
    render(drawn, this.#sheets);
    this.#sheets.ariaBusy = "false";
  }

  async #draw() {
    const view = this.getAttribute("view") ?? "markdown";
    is.check(`${NAME}: view`, view, VIEW);
    const file = await this.#file();
    if (!file) return null;
    python ??= startPython();
    const rows = await python.call("embed.show", { view }, { files: new Map([file]) });
    return rows.map(({ warnings, ...shown }) => (
      <article>
        {warnings.length > 0 && <Verdict tone="warning">{warnings.join("\n")}</Verdict>}
        <RowView {...shown} Text={view === "markdown" ? Markdown : undefined} />
      </article>
    ));
  }

  async #file(): Promise<[string, Blob] | null> {
    const [value, address] = [this.#conversation, this.getAttribute("src")];
    if (value === undefined || value === null) return address ? download(address) : null;
    is.check(`${NAME}: conversation`, value, is.OBJECT, is.TEXT);
    const isWritten = typeof value === "string" || value instanceof Blob;
    const name = value instanceof File ? value.name : "The conversation";
    return [name, new Blob([isWritten ? value : JSON.stringify(value)])];
  }
}

if (!customElements.get(NAME)) customElements.define(NAME, ConversationElement);
