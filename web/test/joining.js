import assert from "node:assert/strict";
import { test } from "node:test";
import { join } from "../src/page/run/joining";
import { newDraft, toCard } from "../src/page/state/draft";
import { answer, message, textOf } from "../src/page/state/messages";

/** Asks again for the reply "Old", lets the user `edit` meanwhile, and joins the reply "New". */
function runAgain(outcome, edit = (cards) => cards) {
  let draft = newDraft([message("user", "Hi"), answer("Old")]);
  const doc = {
    draft: { peek: () => draft },
    edit: (change) => (draft = { ...draft, ...change }),
  };
  const [question, old] = draft.messages;
  doc.edit({ messages: edit(draft.messages) });
  const reading = { messages: [answer("New")], finish_reason: "stop" };
  join({ doc, before: [question], replaced: [old] }, { outcome, reading, options: draft.options });
  return [draft.messages.map(textOf), draft.aside.flatMap(({ reply }) => reply.map(textOf))];
}

test("a whole reply takes the old one's place, and that is set aside", () => {
  assert.deepEqual(runAgain("finished"), [["Hi", "New"], ["Old"]]);
});

test("a reply that was stopped or has failed is the one set aside", () => {
  for (const outcome of ["stopped", "failed"]) {
    assert.deepEqual(runAgain(outcome), [["Hi", "Old"], ["New"]]);
  }
});

test("a reply goes before what was typed meanwhile", () => {
  const typeAhead = (cards) => [...cards, toCard(message("user", "More"))];
  assert.deepEqual(runAgain("finished", typeAhead), [["Hi", "New", "More"], ["Old"]]);
});

test("a reply never replaces one that was edited meanwhile", () => {
  const rewrite = ([question, old]) => [question, { ...answer("Mine"), id: old.id }];
  assert.deepEqual(runAgain("finished", rewrite), [["Hi", "Mine"], ["New"]]);
});
