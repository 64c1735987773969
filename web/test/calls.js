import assert from "node:assert/strict";
import { test } from "node:test";
import { waitingCallsIn, withResults } from "../src/page/state/calls";
import { toCard } from "../src/page/state/draft";
import { message, textOf, toolCall } from "../src/page/state/messages";

/** A call that was left open in an earlier turn, and two at the end. */
function conversation(earlyResult) {
  const cards = [
    { ...toolCall("functions.f", "early"), result: earlyResult },
    message("user", "Go on"),
    toolCall("functions.f", "first"),
    { ...toolCall("functions.g", "second"), result: "typed" },
  ].map(toCard);
  const outline = new Map([1, null, 4, 4].map((result_at, at) => [cards[at].id, { result_at }]));
  return { cards, outline };
}

const textsOf = (calls) => calls.map(({ call }) => textOf(call));

test("a call of an earlier turn waits only once a result is typed for it", () => {
  const { cards, outline } = conversation();
  assert.deepEqual(textsOf(waitingCallsIn(cards, outline, "completion")), ["first", "second"]);
  assert.deepEqual(waitingCallsIn(cards, outline, "prefill"), []);
  const typed = conversation("late");
  assert.equal(waitingCallsIn(typed.cards, typed.outline, "completion").length, 3);
});

test("each result goes to its own place, in the order of the calls", () => {
  const { cards, outline } = conversation("late");
  const { messages } = withResults(cards, waitingCallsIn(cards, outline, "completion"));
  assert.deepEqual(messages.map(textOf), [
    "early",
    "late",
    "Go on",
    "first",
    "second",
    "",
    "typed",
  ]);
  assert.equal(messages.at(-1).name, "functions.g");
  assert.ok(messages.every((card) => card.result === undefined));
});
