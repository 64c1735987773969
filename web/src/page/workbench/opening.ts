// Opens what an evaluation exported: its file for `harmony eval`, or its results.

import type { OpenedResults, OpenedSuite } from "../../runtime/messages";
import { runView } from "../run/settings";
import { Doc } from "../state/documents";
import { checkedWorkbench, newDraft } from "../state/draft";
import { announce, open } from "../state/store";
import { showPane } from "../state/view";
import { chooseFile, keepEvaluation } from "./evaluation";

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
  const doc = new Doc(newDraft(messages, { ...rest, workbench: checkedWorkbench(workbench) }), name);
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
