// The list of the user's conversations.

import { ArchiveRestore, Copy, Download, FilePlus2, Pencil, Trash2, Upload } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { count, formatTime } from "../../format";
import { exportAll, importAll } from "../state/backup";
import * as documents from "../state/documents";
import { newDraft, type Draft } from "../state/draft";
import { anyDocument } from "../state/start";
import { announce, current, open } from "../state/store";
import { closeDialog, complain, question, showsConversation, toast } from "../state/view";
import { Alert, Button, Input, NameInput } from "../ui/controls";
import { Dialog } from "../ui/overlays";
import { pickFiles } from "../ui/transfer";

type Doc = documents.Doc;

const PAGE = 100;
const CONTEXT_CHARACTERS = 30;

export function startEmpty(): void {
  open(new documents.Doc(newDraft([])));
  showsConversation.value = true;
  closeDialog();
  announce("Started a new conversation.");
}

/** The fields of a draft that hold the page's own words, not the user's. */
const NOT_TEXT = new Set([
  "type",
  "role",
  "options",
  "notes",
  "channel_config",
  "model_identity",
  "original",
  "row",
]);
const searchable = new WeakMap<Draft, string>();

function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  const entries = Object.entries(value ?? {});
  return entries.flatMap(([key, inner]) => (NOT_TEXT.has(key) ? [] : textsIn(inner)));
}

/** The text around the first word, if the document holds them all. */
function findWords(doc: Doc, words: string[]): string | undefined {
  const draft = doc.draft.value;
  if (!searchable.has(draft)) searchable.set(draft, textsIn(draft).join(" "));
  const text = `${searchable.get(draft)} ${doc.title.value}`;
  const lower = text.toLowerCase();
  const [at = 0, ...others] = words.map((word) => lower.indexOf(word));
  if (at < 0 || others.includes(-1)) return undefined;
  return text.slice(Math.max(0, at - CONTEXT_CHARACTERS), at + 4 * CONTEXT_CHARACTERS);
}

export function Conversations() {
  const [search, setSearch] = useState("");
  const [shown, setShown] = useState(PAGE);
  const [unreadable, setUnreadable] = useState<number>();
  useEffect(() => void documents.loadDocuments().then(({ length }) => setUnreadable(length)), []);

  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const all = documents.keptDocuments.value;
  const found = all
    .map((doc) => ({ doc, excerpt: words.length ? findWords(doc, words) : "" }))
    .filter(({ excerpt }) => excerpt !== undefined);
  const none = all.length
    ? "No conversation holds those words."
    : "None yet. Whatever you edit or open is saved here.";

  return (
    <Dialog title="Conversations" wide onClose={closeDialog}>
      <div class="row">
        <Input
          type="search"
          class="search"
          aria-label="Search the conversations"
          placeholder="Search names and text"
          autofocus
          value={search}
          onChange={(text) => setSearch(text ?? "")}
        />
        <Button look="primary" icon={FilePlus2} onClick={startEmpty}>
          New
        </Button>
      </div>
      <ul
        class="box list documents"
        aria-label="Saved conversations"
        aria-busy={unreadable === undefined}
      >
        {found.slice(0, shown).map(({ doc, excerpt }) => (
          <Entry key={doc.id} doc={doc} excerpt={excerpt} />
        ))}
        {!found.length && (
          <li class="none muted">{unreadable === undefined ? "Reading…" : none}</li>
        )}
        {found.length > shown && (
          <li class="none">
            <Button onClick={() => setShown(shown + PAGE)}>Show more</Button>
          </li>
        )}
      </ul>
      {Boolean(unreadable) && (
        <Alert>
          {count(unreadable ?? 0, "conversation")} cannot be read: damaged, or saved by a newer
          release. Nothing was changed, and Export all includes everything.
        </Alert>
      )}
      <Deleted />
      <div class="row actions wraps">
        <span class="muted">They are kept in this browser only.</span>
        <span class="spacer" />
        <Button
          look="outline"
          icon={Upload}
          onClick={() => pickFiles({}, ([file]) => file && void importAll(file).catch(complain))}
        >
          Import…
        </Button>
        <Button look="outline" icon={Download} onClick={() => void exportAll().catch(complain)}>
          Export all
        </Button>
      </div>
    </Dialog>
  );
}

function Entry({ doc, excerpt }: { doc: Doc; excerpt: string | undefined }) {
  const [renaming, setRenaming] = useState(false);
  const title = doc.title.value;

  function show(): void {
    current.value = doc;
    showsConversation.value = true;
    closeDialog();
  }

  function remove(): void {
    doc.delete();
    if (current.value === doc) current.value = anyDocument();
    toast.value = { text: `Moved “${title}” to Recently deleted.` };
  }

  const duplicate = () => doc.copy("copy").keep();
  return (
    <li class="row">
      {renaming ? (
        <NameInput
          aria-label="New name"
          placeholder={title}
          value={doc.name.value}
          focusAtOnce
          onChange={(name) => doc.rename(name ?? "")}
          onDone={() => setRenaming(false)}
        />
      ) : (
        <button type="button" aria-current={doc === current.value} onClick={show}>
          <b class="clipped">{title}</b>
          <span class="clipped muted">
            {excerpt ||
              `${formatTime(doc.changed.value)} · ${count(doc.draft.value.messages.length, "message")}`}
          </span>
        </button>
      )}
      <Button
        icon={Pencil}
        label={`Rename ${title}`}
        title="Rename"
        onClick={() => setRenaming(true)}
      />
      <Button icon={Copy} label={`Duplicate ${title}`} title="Duplicate" onClick={duplicate} />
      <Button icon={Trash2} label={`Delete ${title}`} title="Delete" onClick={remove} />
    </li>
  );
}

function Deleted() {
  const deleted = documents.deletedDocuments.value;
  if (!deleted.length) return null;
  const ask = () =>
    (question.value = {
      title: `Delete ${count(deleted.length, "conversation")} for good?`,
      text: "This cannot be undone. Their runs stay under Run until you delete those too.",
      action: "Delete for good",
      run: () => void documents.erase(deleted).catch(complain),
    });
  return (
    <details class="deleted">
      <summary>Recently deleted ({deleted.length})</summary>
      <ul class="box list" aria-label="Recently deleted">
        {deleted.map((doc) => (
          <li key={doc.id} class="row">
            <span class="clipped">{doc.title.value}</span>
            <Button
              icon={ArchiveRestore}
              label={`Restore ${doc.title.value}`}
              onClick={() => doc.keep(doc.changed.value)}
            >
              Restore
            </Button>
          </li>
        ))}
      </ul>
      <div class="row">
        <span class="muted">They go after {documents.DAYS_KEPT_DELETED} days.</span>
        <span class="spacer" />
        <Button icon={Trash2} onClick={ask}>
          Delete them now
        </Button>
      </div>
    </details>
  );
}
