// Opens what an evaluation exported: its file for `harmony eval`, or its results.

import { count } from "../../format";
import type { OpenedDraft, OpenedResults, OpenedSuite } from "../../runtime/messages";
import { runView } from "../run/settings";
import { Doc, keptDocuments, loadDocuments } from "../state/documents";
import { checkedWorkbench, DEFAULT_OPTIONS, newDraft } from "../state/draft";
import { announce, open } from "../state/store";
import { showPane, toast } from "../state/view";
import { addRow, chooseFile, keepEvaluation } from "./evaluation";

export async function openEvaluation(opened: OpenedSuite | OpenedResults, name: string) {
  const doc = "results" in opened ? docOfResults(opened, name) : await docOfSuite(opened, name);
  open(doc);
  runView.value = "evaluate";
  showPane("run");
  const what = "results" in opened ? "the results of an evaluation" : "an evaluation";
  announce(`Opened ${name || "the text"} as ${what}.`);
}

async function docOfSuite({ draft, workbench, rows }: OpenedSuite, name: string): Promise<Doc> {
  const { messages, ...rest } = draft;
  const doc = new Doc(
    newDraft(messages, { ...rest, workbench: checkedWorkbench(workbench) }),
    name,
  );
  if (rows !== null) await chooseFile(new File([rows], name || "the pasted evaluation"), doc);
  return doc.keep();
}

function docOfResults({ results, totals, notes }: OpenedResults, name: string): Doc {
  const doc = new Doc(newDraft([]), name).keep();
  keepEvaluation(doc, {
    version: 1,
    time: Date.now(),
    model: "",
    file: name,
    made_with: "",
    total: results.length,
    notes,
    results: results.map((result) => ({ ...result })),
    totals,
  });
  return doc;
}

const COLLECTION = "Requests to evaluate";

/** Adds a row to the evaluation in which requests are gathered. The first brings its settings. */
export async function addToEvaluation(row: string, { options, sampling }: OpenedDraft) {
  await loadDocuments();
  const known = keptDocuments.value.find(({ name }) => name.value === COLLECTION);
  const settings = { options: options ?? DEFAULT_OPTIONS, sampling: sampling ?? null };
  const doc = known ?? new Doc(newDraft([], settings), COLLECTION).keep();
  const rows = await addRow(doc, row);
  function run(): void {
    open(doc);
    runView.value = "evaluate";
    showPane("run");
  }
  const text = `“${COLLECTION}” now has ${count(rows, "row")}.`;
  toast.value = { text, action: { label: "Show", run } };
}
