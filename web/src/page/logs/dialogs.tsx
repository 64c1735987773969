import { metadata, place } from "../state/files";
import { kindOf } from "../state/outline";
import { useQuery } from "../state/python";
import { cards, current } from "../state/store";
import { closeDialog } from "../state/view";
import { Alert } from "../ui/controls";
import { Dialog } from "../ui/overlays";
import { Markdown } from "./Markdown";
import { Focus, RowView } from "./RowView";

export function ReadDialog() {
  const doc = current.value;
  const messages = cards.value.map((card) => ({ ...card, kind: kindOf(card) }));
  return (
    <Dialog title={doc.title.value} wide onClose={closeDialog}>
      <Focus messages={messages} />
      <div class="sheet">
        <RowView messages={messages} metadata={metadata.get(doc) ?? []} Text={Markdown} />
      </div>
    </Dialog>
  );
}

export function MaskDialog() {
  const { value, failure } = useQuery(
    () => place.value ?? null,
    ({ log, row }) => log.ask("shown", { row, form: "mask" }),
  );
  return (
    <Dialog title="Loss mask" wide onClose={closeDialog}>
      <p class="muted">
        What <code>harmony dataset</code> makes of this row.
      </p>
      {failure && <Alert>{failure.message}</Alert>}
      <div class="sheet" role="group" aria-label="Tokens of the row" tabIndex={0}>
        {value && <RowView {...value} metadata={[]} />}
      </div>
    </Dialog>
  );
}
