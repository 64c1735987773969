import { ChevronLeft, ChevronRight, Highlighter } from "lucide-preact";
import { formatNumber } from "../../format";
import { showRow, stepRow, type Place } from "../state/files";
import { describeFault, readNumber } from "../state/numbers";
import { current } from "../state/store";
import { complain, dialog } from "../state/view";
import { Alert, Button, SettledInput } from "../ui/controls";

/** Says which row of the log is on show, and steps through the table. */
export function DatasetBar({ log, row, line, failure, read_as }: Place) {
  function goTo(text: string): void {
    const range = { low: 1, high: log.progress.value?.rows ?? 1, whole: true };
    const number = readNumber(text, range);
    if (number === undefined) complain(describeFault("The row", text, range));
    else if (number !== row + 1) void showRow(number - 1).then(() => log.reveal(number - 1));
  }
  const step = (by: number) => () => void stepRow(by).catch(complain);

  return (
    <div class="dataset" role="group" aria-label="Dataset">
      <div class="toolbar">
        <Button icon={ChevronLeft} label="Previous row" repeats onClick={step(-1)} />
        <SettledInput
          aria-label="Row"
          inputMode="numeric"
          value={String(row + 1)}
          onChange={goTo}
        />
        <Button icon={ChevronRight} label="Next row" repeats onClick={step(1)} />
        <span class="muted clipped shape">
          line {formatNumber(line)}
          {read_as && `, read as ${read_as}`}
        </span>
        {current.value.isKept.value && <span class="pill live spare">your copy</span>}
        <Button icon={Highlighter} onClick={() => (dialog.value = "mask")}>
          Loss mask
        </Button>
      </div>
      {failure && !current.value.isKept.value && <Alert>{failure} Correct its text below.</Alert>}
    </div>
  );
}
