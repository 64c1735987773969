// The user's copies of a log's rows. They are saved conversations, so they outlast the open file.

import { computed, signal } from "@preact/signals";
import { digestOf } from "../../digest";
import type { RowFacts, WrittenRow } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import { keptDocuments, type Doc } from "../state/documents";
import { toMessage, unreadJson, type Card, type Draft } from "../state/draft";
import { python } from "../state/python";

export type KnownRow = RowFacts & { read_as?: string; failure?: string };

export const digestOfCards = (cards: Card[]) => digestOf(JSON.stringify(cards.map(toMessage)));

const written = new WeakMap<Card[], WrittenRow | null>();

/** Null if the messages are as they were opened. */
async function write({ messages, original, row }: Draft): Promise<WrittenRow | null> {
  if (!written.has(messages)) {
    const isEdited = digestOfCards(messages) !== row?.messages;
    const params = { original, messages: messages.map(toMessage) };
    written.set(messages, isEdited ? await python.call("logs.write_row", params) : null);
  }
  return written.get(messages) ?? null;
}

export interface Edits {
  /** The line of JSON for each row that has been changed, by its number. */
  rows: Record<string, string>;
  notes: string[];
  /** Why some rows' edits cannot be written. */
  faults: string[];
}

export class Copies {
  /** The rows that have been looked at, by number. */
  readonly known = signal(new Map<number, KnownRow>());
  private last = new Map<number, Doc>();

  /** The newest copy of each row. It is the same map for as long as they are the same. */
  readonly all = computed(() => {
    const found = new Map<number, Doc>();
    for (const doc of keptDocuments.value) {
      const row = this.rowOf(doc);
      if (row !== undefined && !found.has(row)) found.set(row, doc);
    }
    const isSame = [...found].every(([row, doc]) => this.last.get(row) === doc);
    if (!isSame || found.size !== this.last.size) this.last = found;
    return this.last;
  });

  constructor(private readonly fileName: string) {}

  /** The row that a document says it stands for, whether or not the file still has that. */
  claimOf(doc: Doc): Draft["row"] {
    const { row } = doc.draft.value;
    return row?.file === this.fileName ? row : null;
  }

  rowOf(doc: Doc): number | undefined {
    const claim = this.claimOf(doc);
    const isTrue = claim && this.known.value.get(claim.number)?.digest === claim.text;
    return isTrue ? claim.number : undefined;
  }

  note(rows: [number, KnownRow][]): void {
    this.known.value = new Map([...this.known.value, ...rows]);
  }

  drafts(): [number, Draft][] {
    return [...this.all.value].map(([row, doc]) => [row, doc.draft.value]);
  }
}

export async function editsIn(drafts: [number, Draft][]): Promise<Edits> {
  const edits: Edits = { rows: {}, notes: [], faults: [] };
  for (const [row, draft] of drafts) {
    const placed = (text: string) => `Row ${row + 1}: ${text}`;
    if (unreadJson(draft) !== null) edits.notes.push(placed("Its unfinished JSON is left out."));
    try {
      const edited = await write(draft);
      if (!edited) continue;
      edits.rows[row] = edited.text;
      edits.notes.push(...edited.notes.map(placed));
    } catch (error) {
      edits.faults.push(placed(describe(error)));
    }
  }
  return edits;
}
