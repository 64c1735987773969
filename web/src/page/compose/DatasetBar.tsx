import { ChevronLeft, ChevronRight, TriangleAlert, X } from "lucide-preact";
import { count, formatNumber } from "../../format";
import { closeDataset, showRow, stepRow, type Place } from "../state/files";
import { describeFault, readNumber } from "../state/numbers";
import { current } from "../state/store";
import { complain } from "../state/view";
import { Alert, Button, SettledInput } from "../ui/controls";

export function DatasetBar({ dataset, row, line, failure, readAs }: Place) {
  const { file, rows } = dataset;
  const { checked, bad } = dataset.survey.value;
  const edited = current.value.isKept.value;

  function goTo(text: string): void {
    const range = { low: 1, high: rows, whole: true };
    const number = readNumber(text, range);
    if (number === undefined) complain(describeFault("The row", text, range));
    else if (number !== row + 1) void showRow(number - 1);
  }

  return (
    <div class="dataset" role="group" aria-label="Dataset">
      <div class="toolbar wraps">
        <strong class="clipped">{file.name}</strong>
        {line > 0 && (
          <span class="muted spare clipped shape">
            line {formatNumber(line)}
            {readAs && `, read as ${readAs}`}
          </span>
        )}
        {edited && <span class="pill live">your copy</span>}
        {bad.length > 0 && (
          <Button
            icon={TriangleAlert}
            title="Go to the next row that cannot be read"
            onClick={() => void showRow(bad.find((at) => at > row) ?? bad[0] ?? row)}
          >
            {count(bad.length, "bad row")}
            {checked < rows && " so far"}
          </Button>
        )}
        <span class="spacer" />
        <div class="row">
          <Button
            icon={ChevronLeft}
            label="Previous row"
            repeats
            aria-disabled={row === 0}
            onClick={() => void stepRow(-1)}
          />
          <SettledInput
            aria-label="Row"
            inputMode="numeric"
            value={String(row + 1)}
            onChange={goTo}
          />
          <span class="muted number">of {formatNumber(rows)}</span>
          <Button
            icon={ChevronRight}
            label="Next row"
            repeats
            aria-disabled={row === rows - 1}
            onClick={() => void stepRow(1)}
          />
          <Button icon={X} label="Close the dataset" onClick={closeDataset} />
        </div>
      </div>
      {failure && <Alert>{failure}</Alert>}
    </div>
  );
}
