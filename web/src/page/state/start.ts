// Which document a tab shows: a link's, the one that it showed before a reload, or the last used.

import { effect, signal } from "@preact/signals";
import { describe } from "../../runtime/protocol";
import { persist } from "../../storage";
import { followLinkToFile } from "../logs/link";
import * as database from "./database";
import { Doc, documents, keptDocuments, loadDocument, loadDocuments, newId } from "./documents";
import { fromStored, toStored } from "./draft";
import { draftOf, EXAMPLES } from "./examples";
import { readStored, removeStored, writeStored } from "./preferences";
import { fromFragment, isShareFragment } from "./share";
import { current, open } from "./store";
import { complain } from "./view";

/** The id of the document on show: in sessionStorage this tab's, in localStorage any tab's. */
const SHOWN_KEY = "harmony.v1.document";
/** A preview, for the length of a reload. */
const PREVIEW_KEY = "harmony.v1.preview";

// Where release 0.1 kept its one draft, and a tab's edits to a link.
const OLD_DRAFT_KEY = "harmony.draft";
const OLD_LINK_KEY = "harmony.link";
const IN_DATABASE = "IndexedDB ";

/** The preview of the link in the address bar. */
export const linked = signal<Doc | null>(null);

/** Turns what release 0.1 saved into a document, and removes it only once that is saved. */
async function migrate(text: string, name: string, remove: () => unknown) {
  try {
    const draft = fromStored(JSON.parse(text));
    // It is here again if an earlier visit could not finish.
    await loadDocuments();
    const form = JSON.stringify(toStored(draft));
    const twin = keptDocuments.value.find((doc) => JSON.stringify(doc.toRecord().draft) === form);
    const doc = twin ?? new Doc(draft, name).keep();
    void database.flush().then(() => database.saveState.peek() !== "failed" && remove());
    return doc;
  } catch (error) {
    const fault = error instanceof SyntaxError ? "is damaged" : describe(error);
    const taken = readStored("localStorage", `${OLD_DRAFT_KEY}.unreadable`) ?? text;
    const key = `${OLD_DRAFT_KEY}.unreadable${taken === text ? "" : `.${newId()}`}`;
    const kept = writeStored("localStorage", key, text);
    if (kept) remove();
    complain(`Your saved draft ${fault}.${kept ? ` It is kept in local storage as ${key}.` : ""}`);
    return undefined;
  }
}

async function migrateDraft(): Promise<Doc | undefined> {
  const saved = readStored("localStorage", OLD_DRAFT_KEY);
  const text = saved?.startsWith(IN_DATABASE) ? await database.load(OLD_DRAFT_KEY) : saved;
  if (typeof text !== "string") return undefined;
  return migrate(text, "My draft", () => {
    removeStored("localStorage", OLD_DRAFT_KEY);
    database.remove([OLD_DRAFT_KEY]).catch(() => undefined);
  });
}

/** Returns the edited link's document if the address still names that link. */
async function migrateLink(): Promise<Doc | undefined> {
  const saved = readStored("sessionStorage", OLD_LINK_KEY);
  if (saved === null) return undefined;
  const fragment = saved.slice(0, saved.indexOf("\n"));
  const remove = () => removeStored("sessionStorage", OLD_LINK_KEY);
  const doc = await migrate(saved.slice(fragment.length), "A shared link, edited", remove);
  if (!doc || fragment !== location.hash) return undefined;
  dropFragment();
  return doc;
}

function lastPreview(): Doc | undefined {
  try {
    const text = readStored("sessionStorage", PREVIEW_KEY) ?? "";
    const { name, draft } = JSON.parse(text) as { name: string; draft: unknown };
    return new Doc(fromStored(draft), name);
  } catch {
    return undefined;
  }
}

async function lastDocument(): Promise<Doc> {
  const id = readStored("sessionStorage", SHOWN_KEY) ?? readStored("localStorage", SHOWN_KEY);
  const doc = await loadDocument(id ?? "").catch((error: unknown) =>
    complain(`Your last conversation ${describe(error)}. It is left as it is.`),
  );
  if (doc?.isKept.value) return doc;
  await loadDocuments();
  return anyDocument();
}

export const anyDocument = () =>
  keptDocuments.value[0] ?? new Doc(draftOf(EXAMPLES[0]), EXAMPLES[0].title);

function dropFragment(): void {
  history.replaceState(null, "", location.pathname + location.search);
}

async function openLink(): Promise<void> {
  const fragment = location.hash;
  if (followLinkToFile(fragment)) {
    dropFragment();
    return;
  }
  if (!isShareFragment(fragment)) {
    // The browser's Back button has left the link.
    if (current.value === linked.value) current.value = await lastDocument();
    return;
  }
  const draft = await fromFragment(fragment).catch(complain);
  if (fragment !== location.hash) return;
  if (!draft) {
    dropFragment();
    return;
  }
  const doc = new Doc(draft);
  linked.value = null;
  open(doc);
  linked.value = doc;
}

export async function startDocuments(): Promise<void> {
  await database.startSaving();
  const [oldDraft, oldLink] = [await migrateDraft(), await migrateLink()];
  const preview = lastPreview();
  current.value = oldLink ?? oldDraft ?? (await lastDocument());
  if (preview && !oldLink && !oldDraft) open(preview);
  await openLink();
  addEventListener("hashchange", () => void openLink());

  // The address holds a link only while that link, unchanged, is what the page shows.
  effect(() => {
    const doc = linked.value;
    if (!doc || (doc === current.value && !documents.value.has(doc.id))) return;
    linked.value = null;
    if (!isShareFragment(location.hash)) return;
    history.pushState(null, "", location.pathname + location.search);
  });
  effect(() => {
    const { id, isKept } = current.value;
    if (!isKept.value) return;
    // So that the browser does not clear them to make room. Only Chromium does not ask the user.
    if ("userAgentData" in navigator) void persist();
    for (const area of ["sessionStorage", "localStorage"] as const)
      writeStored(area, SHOWN_KEY, id);
  });
  database.onLeaving(() => {
    const doc = current.value;
    removeStored("sessionStorage", PREVIEW_KEY);
    if (doc.isKept.value || doc === linked.value) return;
    writeStored("sessionStorage", PREVIEW_KEY, JSON.stringify(doc.toRecord()));
  });
}
