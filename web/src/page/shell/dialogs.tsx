// The dialogs behind the header's buttons.

import { signal } from "@preact/signals";
import { Copy, Download, FolderOpen, LoaderCircle } from "lucide-preact";
import { useLayoutEffect, useState } from "preact/hooks";
import * as v from "valibot";
import { count } from "../../format";
import { describe } from "../../runtime/protocol";
import { goTo } from "../compose/Problems";
import { onDemand } from "./demand";
import { fileLink } from "../logs/link";
import { samplingFaults, samplingValues, useSamplingRanges } from "../run/settings";
import { Doc } from "../state/documents";
import { toMessage, unreadJson } from "../state/draft";
import { draftOf, EXAMPLES, type Example } from "../state/examples";
import { openAddress, openFile, openText, prepareToOpen } from "../state/files";
import { preference } from "../state/preferences";
import { explain, fault, promptPending, type Fault } from "../state/prompt";
import { python, site, status, useQuery } from "../state/python";
import { toFragment } from "../state/share";
import { announce, cards, draft, edit, open, options } from "../state/store";
import { closeDialog, dialog, pane, showPanes } from "../state/view";
import { Alert, Button, Checkbox, Field, Input, Segmented, Verdict } from "../ui/controls";
import { CodeEditor, TextBox } from "../ui/editors";
import { Dialog } from "../ui/overlays";
import { copyText, download, pickFiles } from "../ui/transfer";
import { Conversations } from "./Conversations";

const DIALOGS = {
  conversations: Conversations,
  examples: Examples,
  open: Open,
  export: Export,
  share: Share,
  read: onDemand(async () => (await import("../logs/dialogs")).ReadDialog),
  mask: onDemand(async () => (await import("../logs/dialogs")).MaskDialog),
};

export function Dialogs() {
  const Current = dialog.value && DIALOGS[dialog.value];
  return Current && <Current />;
}

function Examples() {
  function show(example: Example): void {
    open(new Doc(draftOf(example), example.title));
    showPanes();
    pane.value = example.pane ?? "prompt";
    announce(example.lesson);
    closeDialog();
  }
  return (
    <Dialog title="Examples" wide onClose={closeDialog}>
      <ul class="gallery">
        {EXAMPLES.map((example) => (
          <li key={example.title}>
            <button type="button" onClick={() => show(example)}>
              <strong>{example.title}</strong>
              <span>{example.lesson}</span>
            </button>
          </li>
        ))}
      </ul>
    </Dialog>
  );
}

/** It stays until it has been opened. */
export const textToOpen = preference("text-to-open", v.string(), "", "sessionStorage");

function Open() {
  useLayoutEffect(prepareToOpen, []);
  const [failure, setFailure] = useState("");
  const text = textToOpen.value;
  const fail = (error: unknown) => setFailure(describe(error));
  const clear = () =>
    dialog.value !== "open" && textToOpen.value === text && (textToOpen.value = "");
  return (
    <Dialog title="Open" onClose={closeDialog}>
      <p class="muted">
        A request, a conversation, a dataset, a log, a rendered prompt, model output or token ids.
        It opens beside your other conversations. You can also paste or drop one anywhere on the
        page. Nothing leaves your browser.
      </p>
      <div class="field source">
        <TextBox
          code
          label="Text to open"
          autofocus
          placeholder={'Paste here, such as {"messages": [{"role": "user", "content": "Hi"}]}'}
          value={text}
          onChange={(typed) => {
            textToOpen.value = typed;
            setFailure("");
          }}
        />
      </div>
      <Address onFailure={setFailure} />
      {failure && <Alert>{failure}</Alert>}
      <div class="row actions">
        <Button
          look="outline"
          icon={FolderOpen}
          onClick={() => pickFiles({}, ([file]) => file && void openFile(file).catch(fail))}
        >
          Choose a file…
        </Button>
        <Button
          look="primary"
          disabled={!text.trim()}
          onClick={() => void openText(text).then(clear, fail)}
        >
          Open the text
        </Button>
      </div>
    </Dialog>
  );
}

function Address({ onFailure }: { onFailure: (text: string) => void }) {
  const { url, row, isFromLink } = fileLink.value;
  const [busy, setBusy] = useState(false);
  function fetchIt(): void {
    if (busy || !url.trim()) return;
    onFailure("");
    setBusy(true);
    openAddress(url.trim(), row)
      .catch((error: unknown) => onFailure(describe(error)))
      .finally(() => setBusy(false));
  }
  return (
    <>
      <div class="row ends address">
        <Field label="Or the address of a file" wide>
          <Input
            type="url"
            class="code"
            placeholder="https://example.org/chats.jsonl"
            value={url}
            onChange={(typed) => (fileLink.value = { url: typed ?? "" })}
            onKeyDown={(event) => event.key === "Enter" && fetchIt()}
          />
        </Field>
        <Button
          look={isFromLink ? "primary" : "outline"}
          icon={busy ? LoaderCircle : Download}
          aria-busy={busy}
          disabled={!url.trim()}
          onClick={fetchIt}
        >
          Fetch
        </Button>
      </div>
      {isFromLink && (
        <Verdict tone="note">
          Your link names this file. It is fetched when you press Fetch.
        </Verdict>
      )}
    </>
  );
}

/** Says which field must be put right first. */
function Waits({ on, what }: { on: Fault; what: string }) {
  function show(): void {
    closeDialog();
    goTo({ field: on.field, card: cards.value[on.message_index ?? -1] });
  }
  const action = (
    <Button look="outline" onClick={show}>
      Show me
    </Button>
  );
  return (
    <Alert action={on.field || typeof on.message_index === "number" ? action : undefined}>
      {what} waits until this is put right. {explain(on)}
    </Alert>
  );
}

const FORMATS = {
  prompt: { label: "Prompt", file: "prompt.txt" },
  ids: { label: "Token IDs", file: "tokens.json" },
  harmony: { label: "Harmony JSON", file: "conversation.json" },
  chat: { label: "Chat Completions", file: "chat-request.json" },
  responses: { label: "Responses", file: "responses-request.json" },
  python: { label: "Python", file: "prompt.py" },
};
type Format = keyof typeof FORMATS;

const format = signal<Format>("prompt");
const isRequest = () => format.value === "chat" || format.value === "responses";

function exportFault(): Fault | undefined {
  const [message] = isRequest() ? Object.values(samplingFaults.value) : [];
  return fault.value ?? (message ? { message: `Under Run: ${message}` } : undefined);
}

function exportParams() {
  const { model, strict, sampling, original } = draft.value;
  // The settings that were typed last elsewhere join only a request that was written here.
  const hasSampling = sampling !== null || (isRequest() && original === null);
  if (exportFault() || promptPending.value || !samplingValues.value) return null;
  return {
    format: format.value,
    messages: cards.value.map(toMessage),
    options: options.value,
    request: { model, strict, sampling: hasSampling ? samplingValues.value : {} },
    original,
  };
}

function Export() {
  useSamplingRanges();
  const { value, failure, pending } = useQuery(exportParams, async (params) => ({
    format: params.format,
    ...(await python.call("exports.write", params)),
  }));
  const { label, file } = FORMATS[format.value];
  const written = value?.format === format.value && !failure ? value : undefined;
  const ready = written && !pending;
  const waitsOn = exportFault();
  const choices = Object.entries(FORMATS).map(([key, entry]) => [key, entry.label]);
  return (
    <Dialog title="Export" wide onClose={closeDialog}>
      <Segmented
        label="Format"
        value={format.value}
        choices={Object.fromEntries(choices) as Record<Format, string>}
        onChange={(next) => (format.value = next)}
      />
      {isRequest() && <RequestFields />}
      <div class="export field">
        {waitsOn ? (
          <Waits on={waitsOn} what="Export" />
        ) : (
          failure && <Alert>{explain(failure)}</Alert>
        )}
        {!waitsOn && !failure && !written && <p class="muted">Waiting for Python…</p>}
        {written && written.losses.length > 0 && (
          <Verdict tone="warning">
            <b>What this format leaves out or changes</b>
            <ul aria-label="What this format leaves out or changes" tabIndex={0}>
              {written.losses.map((loss) => (
                <li key={loss}>{loss}</li>
              ))}
            </ul>
          </Verdict>
        )}
        {written && (
          <CodeEditor
            key={file}
            label={label}
            language={file.endsWith("json") ? "json" : undefined}
            value={written.text}
          />
        )}
      </div>
      <div class="row actions">
        <Button
          look="outline"
          icon={Download}
          disabled={!ready}
          onClick={() => download(written?.text ?? "", file)}
        >
          Download
        </Button>
        <Button
          look="primary"
          icon={Copy}
          disabled={!ready}
          onClick={() =>
            void copyText(written?.text ?? "", label).then((done) => done && closeDialog())
          }
        >
          Copy
        </Button>
      </div>
    </Dialog>
  );
}

function RequestFields() {
  const { model, strict } = draft.value;
  const some = strict.length && !strict.includes("*");
  return (
    <div class="row ends wraps">
      <Field label="Model" wide>
        <Input
          class="code"
          placeholder="gpt-oss"
          value={model}
          onChange={(name) => edit({ model: name }, "model")}
        />
      </Field>
      <Checkbox
        label={some ? `Strict: ${strict.join(", ")}` : "Strict tools and format"}
        checked={strict.length > 0}
        onChange={(on) => edit({ strict: on ? ["*"] : [] })}
      />
    </div>
  );
}

/** A link needs no Python, but waits for its check where there is one to wait for. */
function shareable() {
  const checking = promptPending.value && status.value.state === "ready";
  return fault.value || checking || unreadJson(draft.value) !== null ? null : draft.value;
}

function Share() {
  const { value, failure, pending } = useQuery(shareable, toFragment);
  // The view goes in the query, which holds nothing private.
  const page = site.href + (pane.value === "prompt" ? "" : `?view=${pane.value}`);
  const link = value && !failure && !pending ? page + value : undefined;
  return (
    <Dialog title="Share" onClose={closeDialog}>
      <p class="muted">
        The link holds the messages, the switches and the text in Parse and Compare. No server
        stores it. It holds no server address, key, sampling setting or earlier run, and nothing
        that is set aside or not sent yet.
      </p>
      {fault.value ? (
        <Waits on={fault.value} what="The link" />
      ) : (
        failure && <Alert>{failure.message}</Alert>
      )}
      {!link && !fault.value && !failure && <p class="muted">Checking the conversation…</p>}
      {link && (
        <>
          <input
            class="code"
            aria-label="Share link"
            readOnly
            value={link}
            onFocus={(e) => e.currentTarget.select()}
          />
          <div class="row actions">
            <span class="muted">{count(link.length, "character")}</span>
            <span class="spacer" />
            <Button
              look="primary"
              icon={Copy}
              onClick={() => void copyText(link, "the link").then((done) => done && closeDialog())}
            >
              Copy link
            </Button>
          </div>
        </>
      )}
    </Dialog>
  );
}
