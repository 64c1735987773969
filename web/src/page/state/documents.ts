// The user's conversations. Each is a named draft with its own undo history, saved as it changes.

import { batch, computed, signal, type Signal } from "@preact/signals";
import * as v from "valibot";
import * as database from "./database";
import {
  checked,
  fromStored,
  matchCards,
  StoredDraft,
  toStored,
  unreadJson,
  type Draft,
} from "./draft";
import { forgetFile } from "./kept-files";
import { textOf } from "./messages";
import { toast } from "./view";

const PREFIX = "harmony.document.";
const MAX_STEPS = 300;
const MAX_REVISIONS = 50;
const TYPING_PAUSE_MS = 1000;
const TITLE_LENGTH = 60;
export const DAYS_KEPT_DELETED = 30;

/** Where a document's last evaluation is kept. It is erased with the document. */
export const evaluationKey = (id: string) => `harmony.evaluation.${id}`;
/** The same for the one before it. */
export const earlierEvaluationKey = (id: string) => `harmony.earlier-evaluation.${id}`;

export const StoredDocument = v.object({
  version: v.literal(1),
  id: v.string(),
  /** Empty, it goes by its first words. */
  name: v.string(),
  changed: v.number(),
  deleted: v.nullable(v.number()),
  /** The ids of its latest saves, newest first. They tell whether a save builds on the last. */
  revisions: v.array(v.string()),
  draft: StoredDraft,
});
export type StoredDocument = v.InferOutput<typeof StoredDocument>;

/** `crypto.randomUUID` is missing over plain HTTP. */
export const newId = () => crypto.getRandomValues(new BigUint64Array(1)).join();

/** The saved documents that this tab has met, by id. `loadDocuments` makes that all of them. */
export const documents = signal(new Map<string, Doc>());

/** Until it is edited or kept, a document is a preview: it is not in the list, and not saved. */
export class Doc {
  readonly draft: Signal<Draft>;
  readonly name: Signal<string>;
  readonly changed = signal(0);
  readonly deleted = signal<number | null>(null);
  readonly past = signal<Draft[]>([]);
  readonly future = signal<Draft[]>([]);
  readonly isKept = computed(() => documents.value.has(this.id) && !this.deleted.value);
  readonly title = computed(() => this.name.value.trim() || firstWords(this.draft.value));
  private revisions: string[] = [];
  private lastEdit: { field?: unknown; time: number } = { time: 0 };

  constructor(
    draft: Draft,
    name = "",
    readonly id = newId(),
  ) {
    this.draft = signal(draft);
    this.name = signal(name);
  }

  /** Changes the draft. Typing that goes on in one `field` is one step to undo. */
  edit(change: Partial<Draft>, field?: unknown): void {
    const before = this.draft.peek();
    const next = { ...before, ...change };
    if ("json" in change) {
      next.json_read = false;
    } else if (change.messages) {
      next.json = null;
      next.json_is_source = false;
      const json = unreadJson(before);
      if (json?.trim()) next.aside = [...next.aside, { json }];
    }
    batch(() => {
      this.advance(next, field);
      this.keep();
    });
  }

  /** A change that follows from the last one, and so is no step of its own to undo. */
  amend(change: Partial<Draft>): void {
    this.draft.value = { ...this.draft.peek(), ...change };
    if (documents.peek().has(this.id)) this.save();
  }

  undo = () => this.step(this.past, this.future);
  redo = () => this.step(this.future, this.past);

  /** A preview with the same contents, which stands for no file's row. */
  copy(remark: string): Doc {
    return new Doc({ ...this.draft.peek(), row: null }, `${this.title.peek()} (${remark})`);
  }

  rename(name: string): void {
    this.name.value = name;
    // It keeps its place in the list.
    this.keep(this.changed.peek() || undefined);
  }

  /** Puts it in the list, or back in it, and saves it. */
  keep(changed = Date.now()): this {
    batch(() => {
      this.changed.value = changed;
      this.deleted.value = null;
      this.enlist();
    });
    this.save();
    return this;
  }

  delete(): void {
    this.deleted.value = Date.now();
    this.save();
  }

  toRecord(): StoredDocument {
    const [name, changed, deleted] = [this.name.peek(), this.changed.peek(), this.deleted.peek()];
    const { id, revisions } = this;
    return {
      version: 1,
      id,
      name,
      changed,
      deleted,
      revisions,
      draft: toStored(this.draft.peek()),
    };
  }

  /** Takes over what was saved, by an earlier visit or by another tab. */
  follow(record: StoredDocument): this {
    if (this.revisions.includes(record.revisions[0] ?? "")) return this;
    batch(() => {
      if (documents.peek().has(this.id)) {
        const saved = record.draft.messages;
        const messages = matchCards(this.draft.peek().messages, saved).map((card, at) => {
          const { cut, result } = saved[at] ?? card;
          return card.cut === cut && card.result === result ? card : { ...card, cut, result };
        });
        this.advance({ ...record.draft, messages }, database);
      }
      this.name.value = record.name;
      this.changed.value = record.changed;
      this.deleted.value = record.deleted;
      this.revisions = record.revisions;
      this.enlist();
    });
    return this;
  }

  private advance(next: Draft, field: unknown): void {
    const [time, last] = [performance.now(), this.lastEdit];
    const goesOn = field && field === last.field && time - last.time < TYPING_PAUSE_MS;
    this.lastEdit = { field, time };
    if (!goesOn) this.past.value = [...this.past.peek().slice(1 - MAX_STEPS), this.draft.peek()];
    this.future.value = [];
    this.draft.value = next;
  }

  private step(from: Signal<Draft[]>, to: Signal<Draft[]>): void {
    const next = from.value.at(-1);
    if (!next) return;
    this.lastEdit = { time: 0 };
    batch(() => {
      from.value = from.value.slice(0, -1);
      to.value = [...to.value, this.draft.value];
      this.draft.value = next;
      this.keep();
    });
  }

  private enlist(): void {
    if (documents.peek().has(this.id)) return;
    documents.value = new Map(documents.peek()).set(this.id, this);
  }

  private save(): void {
    database.save(PREFIX + this.id, () => {
      this.revisions = [newId(), ...this.revisions].slice(0, MAX_REVISIONS);
      return this.toRecord();
    });
  }
}

function firstWords({ messages, output, theirs }: Draft): string {
  const first = messages.find((card) => card.role === "user" && textOf(card).trim());
  const text = first ? textOf(first) : output || theirs;
  const words = text
    .trim()
    .slice(0, 2 * TITLE_LENGTH)
    .replace(/\s+/g, " ");
  return Array.from(words).slice(0, TITLE_LENGTH).join("") || "Untitled";
}

function adopt(data: unknown): Doc {
  const record = checked(StoredDocument, data);
  const known = documents.peek().get(record.id);
  if (known && database.isUnsaved(PREFIX + known.id)) return known;
  return (known ?? new Doc(fromStored(record.draft), record.name, record.id)).follow(record);
}

/** Undefined if there is none. Throws "is damaged at ..." for one that cannot be read. */
export async function loadDocument(id: string): Promise<Doc | undefined> {
  const data = await database.load(PREFIX + id);
  return data === undefined ? undefined : adopt(data);
}

/** Reads all documents, and returns the records that cannot be read, which stay as they are. */
export async function loadDocuments(): Promise<unknown[]> {
  const stored = await database.loadAll(PREFIX);
  const unreadable: unknown[] = [];
  batch(() => {
    for (const data of stored) {
      try {
        adopt(data);
      } catch {
        unreadable.push(data);
      }
    }
  });
  const oldest = Date.now() - DAYS_KEPT_DELETED * 86_400_000;
  const expired = deletedDocuments.peek().filter((doc) => (doc.deleted.peek() ?? 0) < oldest);
  if (expired.length) await erase(expired).catch(() => undefined);
  return unreadable;
}

const newestFirst = computed(() =>
  [...documents.value.values()].sort((a, b) => b.changed.value - a.changed.value),
);
export const keptDocuments = computed(() => newestFirst.value.filter((doc) => !doc.deleted.value));
export const deletedDocuments = computed(() => newestFirst.value.filter((d) => d.deleted.value));

function forget(ids: string[]): void {
  documents.value = new Map([...documents.peek()].filter(([id]) => !ids.includes(id)));
}

/** Deletes for good. */
export async function erase(docs: Doc[]): Promise<void> {
  forget(docs.map(({ id }) => id));
  const keysOf = ({ id }: Doc) => [PREFIX + id, evaluationKey(id), earlierEvaluationKey(id)];
  await database.remove(docs.flatMap(keysOf));
  for (const { id } of docs) await forgetFile(evaluationKey(id));
}

// When two tabs change one document at the same moment, neither's work gives way to the other's.
database.mergeWith(PREFIX, (key, stored, record) => {
  const mine = record as StoredDocument;
  if (stored === undefined) return [[key, mine]];
  if (!v.is(StoredDocument, stored)) return [copyOf(mine)];
  const theirs = stored as StoredDocument;
  if (theirs.revisions.includes(mine.revisions[0] ?? "")) return [];
  if (mine.revisions.includes(theirs.revisions[0] ?? "")) return [[key, mine]];
  const [older, newer] = mine.changed < theirs.changed ? [mine, theirs] : [theirs, mine];
  const revisions = [newId(), ...newer.revisions, ...older.revisions].slice(0, 2 * MAX_REVISIONS);
  const merged: [string, unknown] = [key, { ...newer, revisions }];
  if (JSON.stringify(older.draft) === JSON.stringify(newer.draft)) return [merged];
  toast.value = {
    text: "Two tabs changed this conversation at once. Both versions are under Conversations.",
    lasting: true,
  };
  return [merged, copyOf(older)];
});

function copyOf(record: StoredDocument): [string, unknown] {
  const name = `${record.name || firstWords(fromStored(record.draft))} (from another tab)`;
  const id = newId();
  return [PREFIX + id, { ...record, id, name }];
}

database.onOutsideChange((key) => {
  if (!key.startsWith(PREFIX)) return;
  const id = key.slice(PREFIX.length);
  loadDocument(id).then(
    (doc) => doc ?? (database.isUnsaved(key) || forget([id])),
    () => undefined,
  );
});
