// All conversations as one file, to move them to another browser.

import * as v from "valibot";
import { count } from "../../format";
import { describe } from "../../runtime/protocol";
import { download } from "../ui/transfer";
import { Doc, keptDocuments, loadDocuments, StoredDocument } from "./documents";
import { checked, fromStored, toStored, withoutServers } from "./draft";
import { toast } from "./view";

const FORMAT = "harmony-conversations";
const Backup = v.object({
  format: v.literal(FORMAT),
  version: v.literal(1),
  conversations: v.array(v.unknown()),
});

export async function exportAll(): Promise<void> {
  const unreadable = await loadDocuments();
  const records = keptDocuments.value.map((doc) => ({ ...doc.toRecord(), revisions: [] }));
  const backup = { format: FORMAT, version: 1, conversations: [...records, ...unreadable] };
  download(`${JSON.stringify(backup)}\n`, `${FORMAT}.json`);
}

export async function isBackup(file: File): Promise<boolean> {
  return new RegExp(`^\\s*{\\s*"format":\\s*"${FORMAT}"`).test(await file.slice(0, 200).text());
}

const contentsOf = (doc: Doc) =>
  JSON.stringify([doc.name.value, toStored(withoutServers(doc.draft.value))]);

/** Adds the conversations that are not here yet. It changes none that is. */
export async function importAll(file: File): Promise<void> {
  let conversations;
  try {
    ({ conversations } = checked(Backup, JSON.parse(await file.text())));
  } catch (error) {
    const fault = error instanceof SyntaxError ? "is cut short, or is not JSON" : describe(error);
    const remedy = "Import takes a file that Export all has made.";
    throw new Error(`${file.name} ${fault}. ${remedy}`, { cause: error });
  }
  await loadDocuments();
  const here = new Set(keptDocuments.value.map(contentsOf));
  const faults: string[] = [];
  let added = 0;
  let hadServers = false as boolean;
  conversations.forEach((data, index) => {
    try {
      const { draft, name, changed } = checked(StoredDocument, data);
      const doc = new Doc(withoutServers(fromStored(draft)), name);
      if (here.has(contentsOf(doc))) return;
      doc.keep(changed);
      added++;
      hadServers ||= draft.workbench.variants.some(({ server }) => server);
    } catch (error) {
      faults.push(`Conversation ${index + 1} ${describe(error)}.`);
    }
  });
  const known = conversations.length - added - faults.length;
  const text = [
    `Imported ${count(added, "conversation")}.`,
    ...(known ? [`${known} ${known === 1 ? "was" : "were"} here already.`] : []),
    ...(hadServers ? ["Variants lose their servers' addresses, so type those again."] : []),
    ...faults.slice(0, 3),
    ...(faults.length > 3 ? [`${faults.length - 3} more could not be read.`] : []),
  ];
  toast.value = { text: text.join(" "), problem: faults.length > 0 };
}
