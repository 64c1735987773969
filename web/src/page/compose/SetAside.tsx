// Replies and unfinished JSON whose place something else took. They stay until they are deleted.

import { ArrowUpToLine, Trash2 } from "lucide-preact";
import { toCard, toStoredCard, unreadJson, type Aside } from "../state/draft";
import { textOf } from "../state/messages";
import { announce, draft, edit, lastTurnOf } from "../state/store";
import { composeView } from "../state/view";
import { Button } from "../ui/controls";

const SHOWN_CHARACTERS = 20_000;

/** Changes places with what is there now. */
function putBack(item: Aside): void {
  const { messages, aside } = draft.value;
  const others = aside.filter((other) => other !== item);
  if ("json" in item) {
    const json = unreadJson(draft.value);
    edit({ json: item.json, aside: json === null ? others : [...others, { json }] });
    composeView.value = "json";
    return;
  }
  const { at } = item;
  const start = at ?? lastTurnOf(messages);
  const reply = messages.slice(start).map(toStoredCard);
  edit({
    messages: [...messages.slice(0, start), ...item.reply.map(toCard)],
    aside: reply.length ? [...others, { reply, at }] : others,
  });
}

function discard(item: Aside): void {
  edit({ aside: draft.value.aside.filter((other) => other !== item) });
  announce("Deleted what was set aside.");
}

const textsOf = (item: Aside) =>
  "json" in item
    ? [item.json]
    : item.reply.flatMap((card) => [
        textOf(card),
        ...(card.result ? [`Result, not sent: ${card.result}`] : []),
      ]);

export function SetAside({ items }: { items: Aside[] }) {
  if (!items.length) return null;
  return (
    <div class="aside" role="group" aria-label="Set aside">
      <div class="section-title">
        <h3>Set aside</h3>
        <span class="muted">Not part of the prompt</span>
      </div>
      <ul class="box">
        {items.toReversed().map((item) => {
          const texts = textsOf(item);
          const cut = "reply" in item && item.reply.at(-1)?.cut;
          const label = "json" in item ? "Unfinished JSON" : cut ? "Reply, cut short" : "Reply";
          return (
            <li key={item} class="row">
              <details>
                <summary class="clipped">
                  <b>{label}</b> <span class="muted">{texts.at(-1)?.slice(0, 200)}</span>
                </summary>
                <pre tabIndex={0}>{texts.join("\n\n").slice(0, SHOWN_CHARACTERS)}</pre>
              </details>
              <Button
                icon={ArrowUpToLine}
                label="Put back"
                title={
                  "json" in item ? "Put back in the JSON editor" : "Swap with what took its place"
                }
                onClick={() => putBack(item)}
              />
              <Button icon={Trash2} label="Discard" onClick={() => discard(item)} />
            </li>
          );
        })}
      </ul>
    </div>
  );
}
