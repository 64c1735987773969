// The conversation as text. The editor takes any format that the library reads.

import { computed } from "@preact/signals";
import { useRef } from "preact/hooks";
import { toMessage } from "../state/draft";
import { place } from "../state/files";
import { jsonFailure } from "../state/json";
import { python, useQuery } from "../state/python";
import { cards, current, draft, edit } from "../state/store";
import { composeView } from "../state/view";
import { Alert, Button } from "../ui/controls";
import { CodeEditor } from "../ui/editors";

const typed = computed(() => draft.value.json);

export function JsonView() {
  const written = useQuery(
    () => (typed.value === null ? { messages: cards.value.map(toMessage) } : null),
    (params) => python.call("files.write_json", params),
  );
  // The last text stays while the next is written, so that an undo keeps the editor's place.
  const last = useRef<string>();
  const text = (last.current = typed.value ?? written.value ?? last.current);
  // The bar above it then has the fault, with its place in the file.
  const isAsInItsFile = place.value?.failure && !current.value.isKept.value;
  if (typed.value === null && written.failure) {
    const back = (
      <Button look="outline" onClick={() => (composeView.value = "cards")}>
        Back to the cards
      </Button>
    );
    return (
      <div class="json-view">
        <Alert action={back}>{written.failure.message}</Alert>
      </div>
    );
  }
  return (
    <div class="json-view">
      {text === undefined ? (
        <p class="waiting muted">Waiting for Python…</p>
      ) : (
        <CodeEditor
          label="Conversation as JSON"
          language="json"
          gutters
          value={text}
          failure={jsonFailure.value}
          onChange={(json) => edit({ json }, "json")}
        />
      )}
      {jsonFailure.value && !isAsInItsFile && <Alert>{jsonFailure.value.message}</Alert>}
    </div>
  );
}

/** Above the cards, while the JSON editor holds text that they do not show. */
export function UnreadJson() {
  const actions = (
    <>
      <Button look="outline" onClick={() => (composeView.value = "json")}>
        Back to the JSON
      </Button>
      <Button look="outline" onClick={() => edit({ messages: cards.value })}>
        Set it aside
      </Button>
    </>
  );
  return jsonFailure.value ? (
    <Alert action={actions}>
      The JSON that you typed has an error, so these cards are older than it. Your text is kept.
    </Alert>
  ) : null;
}
