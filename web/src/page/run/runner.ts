// One run: from the conversation to a model, and its reply back into the conversation.

import { batch, computed, signal } from "@preact/signals";
import type { Params } from "../../runtime/client";
import type { Branch, PromptProgress, RunProgress, ServerAddress } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import { withResults } from "../state/calls";
import { onLeaving } from "../state/database";
import { Doc } from "../state/documents";
import { newDraft, toMessage, type Card } from "../state/draft";
import { message, textOf } from "../state/messages";
import { waitingCallsOf } from "../state/outline";
import { checkedDraft } from "../state/prompt";
import { python, unlessAborted } from "../state/python";
import * as store from "../state/store";
import { showPane, toast, wanted } from "../state/view";
import { chosenModel, ensureModel, folder, unloadModel } from "./browser-model";
import { askedFor, keepRun, saveRun, withKinds, type Run } from "./history";
import { join, replyOf, type Start } from "./joining";
import * as settings from "./settings";
import { cancelConnecting, connect, connection, listing, switchTo, target } from "./worker";

const DRAW_MS = 80;
const SAVE_MS = 1000;
/** How long Python gets to end a run in its own way, after Stop. */
const STOP_MS = 3000;

/** The run on show: the one in progress, the last one, or an earlier one that was picked. */
export const shown = signal<Run | null>(null);
/** Why the last attempt did not get as far as a run. */
export const refusal = signal<string | null>(null);
/** Where a run to the end is, or why it ended before an answer. */
export const progress = signal<string | null>(null);

/** How far the model is with its prompt, until it begins to write. */
export const promptRead = signal<PromptProgress | null>(null);

/** The run in progress, and the document that it belongs to. */
export const active = signal<{ doc: Doc; controller: AbortController } | null>(null);
export const running = computed(() => active.value !== null);
export const stop = () => active.value?.controller.abort();

// What is on show belongs to the document on show.
store.current.subscribe(() => {
  if (!active.peek()) shown.value = refusal.value = progress.value = null;
});

export const canRunAgain = computed(
  () => store.cards.value.at(-1)?.role === "assistant" && store.options.value.mode !== "prefill",
);

/**
 * Does the one piece of work that may use the model, until it ends, Stop is pressed or its document
 * is deleted. The work reads and changes only `doc`: by its first `await`, another may be on show.
 */
export async function exclusively(work: (doc: Doc, signal: AbortSignal) => Promise<unknown>) {
  if (running.value) return;
  const doc = store.current.value;
  const controller = new AbortController();
  const stopWatching = doc.deleted.subscribe((time) => time && controller.abort());
  batch(() => {
    active.value = { doc, controller };
    shown.value = refusal.value = progress.value = null;
    showPane("run");
  });
  try {
    await work(doc, controller.signal);
  } catch (error) {
    if (controller.signal.aborted) return;
    if (doc === store.current.value) refusal.value = describe(error);
    else tellOfFailure(doc, describe(error));
  } finally {
    stopWatching();
    controller.abort(); // After a failure, the sandbox may still be at work.
    active.value = null;
  }
}

/** The same for work that adds to the conversation. */
export const start: typeof exclusively = (work) => {
  if (!running.value) leaveRowAsItIs();
  return exclusively((doc, signal) => {
    settings.runView.value = "reply";
    return work(doc, signal);
  });
};

/** A row's edits are downloaded with its file. A model's reply is no such edit. */
function leaveRowAsItIs(): void {
  const doc = store.current.value;
  if (!doc.draft.value.row) return;
  store.open(doc.copy("run"));
  toast.value = { text: "This runs a copy, so the file's row stays as it is." };
}

/** Runs the conversation, with the tools' results that have been typed. */
export const run = () => start((doc, signal) => takeTurn(doc, signal, { results: "typed" }));
/** The same, where a result that was left empty is sent as empty. */
export const sendResults = () => start((doc, signal) => takeTurn(doc, signal, { results: "all" }));
/** Runs without the assistant's last turn. The new one takes its place. */
export const runAgain = () =>
  start((doc, signal) => takeTurn(doc, signal, { promptOf: withoutLastTurn }));

const withoutLastTurn = (cards: Card[]) => cards.slice(0, store.lastTurnOf(cards));

/** Another choice of token, after so many bytes of an earlier reply. */
export type Choice = Omit<Branch, "tokens">;

interface Turn {
  /** Which waiting calls first get a result: those up to the last that has one typed, or all. */
  results?: "typed" | "all";
  /** The cards to send, if not all. The reply takes the place of the rest, once it is whole. */
  promptOf?: (cards: Card[]) => Card[];
  branch?: Branch;
}

/** Undefined if no model was found to ask. */
export async function takeTurn(
  doc: Doc,
  signal: AbortSignal,
  turn: Turn,
): Promise<Run | undefined> {
  const probabilities = settings.probabilities.value;
  const sampling = await settings.samplingOf(doc, signal);
  await checkedDraft(doc, signal);
  if (turn.results) await addResults(doc, turn.results, signal);
  leaveTrainingMode(doc);

  const { messages: cards, options } = doc.draft.peek();
  const prompt = turn.promptOf?.(cards) ?? cards;
  if (!prompt.length) throw new Error("There is nothing to run yet. Add a message first.");
  const before = options.mode === "prefill" ? prompt.slice(0, -1) : prompt;
  const origin = { doc, before, replaced: cards.slice(before.length) };

  const found = await findModel(signal);
  if (!found) return;
  const { server: worker, ...model } = found;
  const initial = newRun(prompt, { document: doc.id, ...model, options, sampling });
  const params = { messages: initial.prompt, options, sampling, worker, probabilities };
  return stream(origin, initial, { ...params, branch: turn.branch }, signal);
}

async function addResults(doc: Doc, which: "typed" | "all", signal: AbortSignal): Promise<void> {
  const waiting = await waitingCallsOf(doc, signal);
  const calls = waiting.filter(({ call }) => !call.cut || call.result);
  // Results are told apart by their order, so none is left out before one that was typed.
  const end = which === "all" ? calls.length : calls.findLastIndex(({ call }) => call.result) + 1;
  if (!end) return;
  doc.edit({ messages: withResults(doc.draft.peek().messages, calls.slice(0, end)).messages });
}

function leaveTrainingMode(doc: Doc): void {
  const { options } = doc.draft.peek();
  if (options.mode !== "training") return;
  doc.edit({ options: { ...options, mode: "completion" } });
  toast.value = { text: "Mode is now Completion, which is the prompt that a model is sent." };
}

/** `server` has the key, and so is no part of a run. */
type Target = Pick<Run, "backend" | "model" | "source"> & { server: ServerAddress | null };

/** Null if the user declined or cancelled, or if the view itself says what is missing. */
export async function findModel(signal: AbortSignal): Promise<Target | null> {
  if (settings.backend.value === "browser") {
    if (!chosenModel.value) {
      toast.value = { text: "First choose one of these ways to run it." };
      return null;
    }
    const source = typeof chosenModel.value === "string" ? chosenModel.value : null;
    const model = await ensureModel(signal);
    return model === null ? null : { backend: "browser", model, source, server: null };
  }
  const quietly = connection.value.state === "connected";
  await unlessAborted(connect({ quietly }), signal).catch(() => quietly || cancelConnecting());
  const served = listing.value;
  if (signal.aborted || !served) return null;
  const server = target.value;
  if (server.model) return { backend: "worker", model: server.model, source: served.url, server };
  if (served.language.length) throw new Error("The server has several models. Choose one.");
  throw new Error("This server has no language model. Start it with one, or load one into it.");
}

function newRun(
  prompt: Card[],
  facts: Pick<Run, "document" | "backend" | "model" | "source" | "options" | "sampling">,
): Run {
  const tokens = { ids: [], pieces: [], controls: [], fragments: {} };
  return {
    version: 1,
    time: Date.now(),
    ...facts,
    asked_for: facts.model,
    prompt: prompt.map(toMessage),
    reading: { tokens, messages: [], repairs: [], finish_reason: "length" },
    outcome: "running",
    failure: null,
    first_token_seconds: null,
    tokens_per_second: null,
  };
}

/** Ends the run in progress with what there is of it. */
let interrupt: (() => void) | undefined;
onLeaving(() => interrupt?.());

async function stream(
  origin: Start,
  initial: Run,
  params: Params<"runs.run">,
  signal: AbortSignal,
) {
  let current = (shown.value = initial);
  let waiting: RunProgress[] = [];
  let saved = 0;
  function catchUp(): Run {
    if (!waiting.length) return current;
    shown.value = current = advance(current, waiting);
    waiting = [];
    if (Date.now() - saved > SAVE_MS) {
      saved = Date.now();
      saveRun(current);
    }
    return current;
  }
  const timer = setInterval(catchUp, DRAW_MS);
  function end(result: Run): void {
    if (!interrupt) return;
    interrupt = undefined;
    clearInterval(timer);
    promptRead.value = null;
    conclude(origin, (current = result));
  }
  interrupt = () => {
    end({ ...catchUp(), outcome: "stopped" });
    stop();
  };

  function onEvent(event: RunProgress | PromptProgress): void {
    if (current.outcome !== "running") return;
    promptRead.value = "total" in event ? event : null;
    if ("tokens" in event) waiting.push(event);
  }

  const giveUp = new AbortController();
  signal.addEventListener("abort", () => setTimeout(() => giveUp.abort(), STOP_MS));
  try {
    const call = python.call("runs.run", params, { signal, onEvent });
    const ending = await unlessAborted(call, giveUp.signal);
    const model = ending.model ?? current.model;
    end({ ...initial, ...ending, model, probabilities: ending.probabilities ?? undefined });
    if (ending.outcome !== "failed") return current;
    // A model that has failed may be past use, so the next run loads it anew.
    if (!params.worker) await unloadModel();
    else void connect({ quietly: true });
  } catch (error) {
    const outcome = signal.aborted ? "stopped" : "failed";
    end({ ...catchUp(), outcome, failure: signal.aborted ? null : describe(error) });
  }
  return current;
}

function conclude(origin: Start, result: Run): void {
  if (origin.doc === store.current.value) void showRun(result);
  else shown.value = null;
  if (result.reading.tokens.ids.length) keepRun(result);
  const { doc } = origin;
  if (doc.deleted.value) return;
  if (doc !== store.current.value && result.failure) {
    if (result.reading.messages.length) join(origin, result);
    tellOfFailure(doc, result.failure);
    return;
  }
  if (!result.reading.messages.length) return;
  const asked = [...origin.before, ...origin.replaced];
  const untouched = doc.draft.value.messages.every((card, at) => card === asked[at]);
  const last = join(origin, result).at(-1);
  if (doc !== store.current.value) {
    toast.value = { text: `The reply went to “${doc.title.value}”.`, action: showing(doc) };
  } else if (!last) {
    toast.value = { text: "The conversation is as it was. This reply is set aside, below it." };
  } else if (untouched) {
    // Someone who has typed meanwhile is left where they are.
    wanted.value = { id: last.id, focus: false };
  }
}

const showing = (doc: Doc) => ({ label: "Show", run: () => (store.current.value = doc) });

/** For a document that is not on show. */
function tellOfFailure(doc: Doc, reason: string): void {
  const text = `The run of “${doc.title.value}” failed. ${reason}`;
  toast.value = { text, problem: true, action: showing(doc) };
}

function advance(before: Run, steps: RunProgress[]): Run {
  const all = [before.reading.tokens, ...steps.map((step) => step.tokens)];
  const tokens = {
    ids: all.flatMap(({ ids }) => ids),
    pieces: all.flatMap(({ pieces }) => pieces),
    controls: [...new Set(all.flatMap(({ controls }) => controls))],
    fragments: Object.fromEntries(all.flatMap(({ fragments }) => Object.entries(fragments))),
  };
  const messages = [...before.reading.messages];
  for (const change of steps.flatMap((step) => step.changes)) {
    const old = messages[change.index] ?? message("assistant", "");
    messages[change.index] =
      "message" in change
        ? change.message
        : { ...old, content: [{ type: "text", text: textOf(old) + change.text }] };
  }
  const { first_token_seconds, tokens_per_second } = steps.at(-1) ?? before;
  const reading = { ...before.reading, tokens, messages };
  const model = steps.findLast((step) => step.model)?.model ?? before.model;
  return { ...before, reading, model, first_token_seconds, tokens_per_second };
}

export async function showRun(earlier: Run): Promise<void> {
  shown.value = earlier;
  const sorted = await withKinds(earlier).catch(() => earlier);
  if (shown.value === earlier) shown.value = sorted;
}

/** Opens a run's prompt and reply as a document, with the model and settings that made it. */
export function restore(earlier: Run): void {
  const { backend, modelName, serverModel, workerUrl } = settings;
  const prefill = earlier.options.mode === "prefill";
  const reply = replyOf(earlier);
  const draft = newDraft(prefill ? earlier.prompt : [...earlier.prompt, ...reply], {
    options: earlier.options,
    sampling: settings.samplingAsText(earlier.sampling),
    aside: prefill ? [{ reply }] : [],
  });
  const chosen = [backend, modelName, serverModel, workerUrl, folder];
  const previous = chosen.map(({ value }) => value);
  const isWorker = earlier.backend === "worker";
  // Release 0.1 recorded only the name, which for a model in the browser is where it came from.
  const source = earlier.source === undefined && !isWorker ? earlier.model : earlier.source;
  batch(() => {
    store.open(new Doc(draft));
    backend.value = earlier.backend;
    if (isWorker) {
      serverModel.value = askedFor(earlier);
    } else if (source) {
      modelName.value = source;
      folder.value = null;
    }
  });
  void showRun(earlier);
  const missing = !isWorker && !source && folder.value?.name !== earlier.model;
  const text = missing
    ? `Opened that run with its settings. For its model, pick the folder ${earlier.model}.`
    : "Opened that run with its settings.";
  store.announce(text, () => {
    store.undo();
    chosen.forEach((setting, at) => Object.assign(setting, { value: previous[at] }));
  });
  if (isWorker && source) void returnToServer(source, askedFor(earlier));
}

async function returnToServer(url: string, model: string): Promise<void> {
  await switchTo(url);
  const now = connection.value;
  if (now.state === "failed") {
    toast.value = { text: `That run's server, ${url}, is not connected.`, problem: true };
  } else if (now.state === "connected" && !now.listing.language.some(({ id }) => id === model)) {
    const text = `That run's model, ${model}, is no longer on its server. Run would use another.`;
    toast.value = { text, problem: true };
  }
}
