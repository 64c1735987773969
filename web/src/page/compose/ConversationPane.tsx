import { computed, useComputed } from "@preact/signals";
import { Info, Library, MessagesSquare, Plus, Redo2, Undo2, X } from "lucide-preact";
import { saveState } from "../state/database";
import type { Message } from "../state/draft";
import { place } from "../state/files";
import * as make from "../state/messages";
import { withResults } from "../state/calls";
import { openCalls, outlined } from "../state/outline";
import {
  canRedo,
  canUndo,
  cards,
  current,
  draft,
  edit,
  insertCards,
  redo,
  undo,
} from "../state/store";
import { composeView, dialog, revealCard } from "../state/view";
import { Button, Empty, NameInput, Segmented } from "../ui/controls";
import { DatasetBar } from "./DatasetBar";
import { JsonView, UnreadJson } from "./JsonView";
import { CardSlot } from "./MessageCard";
import { Problems } from "./Problems";
import { SetAside } from "./SetAside";

const EAGER_CARDS = 8;
const SAVE_STATES = { saved: "Saved", saving: "Saving…", failed: "Not saved" };

/** A row that cannot be read has no cards, so its text is shown. */
const shownView = computed(() => (draft.value.json_is_source ? "json" : composeView.value));

function showAs(view: "cards" | "json"): void {
  if (draft.value.json_is_source) current.value.amend({ json_is_source: false });
  composeView.value = view;
}

export function ConversationPane() {
  const { id } = current.value;
  return (
    <section class="pane conversation" id="panel-conversation" aria-label="Conversation">
      <Toolbar />
      {place.value && <DatasetBar {...place.value} />}
      <Notes />
      {shownView.value === "cards" && <UnreadJson />}
      {shownView.value === "cards" ? <Cards key={id} /> : <JsonView key={id} />}
      <Problems />
    </section>
  );
}

function Toolbar() {
  const doc = current.value;
  return (
    <div class="toolbar top">
      <h2 class="unseen">Conversation</h2>
      <Button
        look="outline"
        icon={Library}
        label="Conversations"
        onClick={() => (dialog.value = "conversations")}
      >
        Conversations
      </Button>
      <NameInput
        class="title"
        aria-label="Name of the conversation"
        title="Rename"
        placeholder={doc.title.value}
        value={doc.name.value}
        onChange={(name) => doc.rename(name ?? "")}
      />
      <SaveState />
      <Button icon={Undo2} label="Undo" repeats disabled={!canUndo.value} onClick={undo} />
      <Button icon={Redo2} label="Redo" repeats disabled={!canRedo.value} onClick={redo} />
      <Segmented
        label="Edit as"
        value={shownView.value}
        choices={{ cards: "Cards", json: "JSON" }}
        onChange={showAs}
      />
    </div>
  );
}

function SaveState() {
  const kept = current.value.isKept.value;
  const title = kept ? "In this browser" : "It joins your conversations when you edit it";
  return (
    <span class="saved muted spare" data-testid="save-state" title={title}>
      {kept ? SAVE_STATES[saveState.value] : "Preview"}
    </span>
  );
}

function Notes() {
  const notes = useComputed(() => draft.value.notes).value;
  if (!notes.length) return null;
  return (
    <div class="verdict warning notes" role="status" aria-label="Notes on what was opened">
      <Info size={16} aria-hidden />
      <ul tabIndex={0}>
        {notes.map((note) => (
          <li key={note}>{note}</li>
        ))}
      </ul>
      <Button icon={X} label="Hide the notes" onClick={() => current.value.amend({ notes: [] })} />
    </div>
  );
}

function Cards() {
  const aside = useComputed(() => draft.value.aside).value;
  return (
    <div class="scroll cards">
      {cards.value.length === 0 && (
        <Empty icon={MessagesSquare} title="No messages yet">
          Add one below, or paste or drop a conversation anywhere on the page.
        </Empty>
      )}
      {cards.value.map((card, index) => (
        <CardSlot key={card.id} card={card} index={index} eager={index < EAGER_CARDS} />
      ))}
      <AddMessage />
      <SetAside items={aside} />
      <Suggestions />
    </div>
  );
}

const firstTool = () => make.recipientsIn(cards.value)[0] ?? "functions.my_function";

const NEW_MESSAGES: Record<string, () => void> = {
  User: () => add(make.message("user", "")),
  Answer: () => add(make.answer("")),
  Reasoning: () => add(make.reasoning("")),
  "Tool call": () => add(make.toolCall(firstTool(), "{}")),
  "Tool result": () => void addResult(),
  System: () => add(make.message("system", make.systemPart())),
  Developer: () => add(make.message("developer", make.developerPart(null))),
};

function add(message: Message): void {
  // System and developer messages open a conversation, in that order.
  const after = { system: ["system"], developer: ["system", "developer"] }[message.role as string];
  const index = after ? cards.value.findIndex(({ role }) => !after.includes(role)) : -1;
  revealCard(insertCards([message], index < 0 ? undefined : index)[0]?.id);
}

/** Answers the first call that has no result. */
async function addResult(): Promise<void> {
  const doc = current.value;
  await outlined().catch(() => undefined);
  if (current.value !== doc) return;
  const first = openCalls.value[0];
  if (!first) {
    add(make.toolResult(firstTool(), ""));
    return;
  }
  const { messages, results } = withResults(cards.value, [first]);
  edit({ messages });
  revealCard(results[0]?.id);
}

function AddMessage() {
  return (
    <div class="add-message" role="group" aria-label="Add a message">
      {Object.entries(NEW_MESSAGES).map(([name, create]) => (
        <Button
          key={name}
          look="outline"
          icon={Plus}
          label={`Add ${name.toLowerCase()} message`}
          onClick={create}
        >
          {name}
        </Button>
      ))}
    </div>
  );
}

function Suggestions() {
  const lists = {
    channels: ["analysis", "commentary", "final"],
    recipients: [...new Set([...make.recipientsIn(cards.value).slice(0, 100), "assistant"])],
    "content-types": ["<|constrain|>json", "json", "code"],
  };
  return Object.entries(lists).map(([id, values]) => (
    <datalist key={id} id={id}>
      {values.map((value) => (
        <option key={value} value={value} />
      ))}
    </datalist>
  ));
}
