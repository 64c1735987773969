// Whole conversations, a page at a time, in one column or in a grid.

import { useComputed, useSignal, useSignalEffect } from "@preact/signals";
import { ChevronLeft, ChevronRight, Pencil } from "lucide-preact";
import * as v from "valibot";
import { formatNumber } from "../../format";
import { preference } from "../state/preferences";
import { useQuery } from "../state/python";
import { Alert, Button, Checkbox, Segmented, Select } from "../ui/controls";
import type { Log } from "./log";
import { Markdown } from "./Markdown";
import { Focus, RowView } from "./RowView";
import { focusConversation, openRow } from "./Table";

const PAGE = 12;
const FORMS = { markdown: "Markdown", plain: "Plain text", mask: "Loss mask", source: "Source" };

const form = preference(
  "log-form",
  v.picklist(["markdown", "plain", "mask", "source"]),
  "markdown",
);
const layout = preference("log-layout", v.picklist(["list", "grid"]), "grid");

export function Reading({ log }: { log: Log }) {
  const start = useSignal(0);
  useSignalEffect(() => {
    // eslint-disable-next-line @typescript-eslint/no-unused-expressions -- reading subscribes
    log.query.value;
    start.value = log.position.peek() - (log.position.peek() % PAGE);
  });
  const query = useComputed(() => log.progress.value?.query);
  // The page is read again only when other rows may have come onto it.
  const known = useComputed(() => {
    const { matches = 0, is_listed = false, query } = log.progress.value ?? {};
    const isInOrder = query?.sort === "line" && !query.descending;
    return `${Math.min(matches, start.value + PAGE)} ${isInOrder || is_listed}`;
  });
  const { value, failure } = useQuery(
    () =>
      query.value && known.value
        ? { query: query.value, start: start.value, count: PAGE, form: form.value }
        : null,
    (params) => log.ask("conversations", params),
  );
  const matches = log.progress.value?.matches ?? 0;
  const end = Math.min(matches, start.value + PAGE);
  const messages = value?.flatMap((shown) => shown.messages ?? []) ?? [];

  return (
    <>
      <div class="toolbar wraps">
        <Select
          label="Show rows as"
          value={form.value}
          choices={FORMS}
          onChange={(next) => (form.value = next)}
        />
        <span class="spare">
          <Segmented
            label="Layout"
            value={layout.value}
            choices={{ grid: "Grid", list: "List" }}
            onChange={(next) => (layout.value = next)}
          />
        </span>
        <span class="spacer" />
        <Button
          icon={ChevronLeft}
          label="Previous page"
          repeats
          aria-disabled={start.value === 0}
          onClick={() => (start.value = Math.max(0, start.value - PAGE))}
        />
        <span class="muted number">
          {formatNumber(Math.min(end, start.value + 1))}–{formatNumber(end)} of{" "}
          {formatNumber(matches)}
        </span>
        <Button
          icon={ChevronRight}
          label="Next page"
          repeats
          aria-disabled={end === matches}
          onClick={() => start.value + PAGE < matches && (start.value += PAGE)}
        />
      </div>
      {failure && <Alert>{failure.message}</Alert>}
      <div key={start.value} class="scroll log-reading">
        {messages.length > 0 && <Focus messages={messages} />}
        <div class="sheets" data-layout={layout.value}>
          {value?.map(({ row, ...shown }) => (
            <article key={row} aria-label={`Row ${row + 1}`} tabIndex={0}>
              <header class="row">
                <Checkbox
                  label={`Row ${formatNumber(row + 1)}`}
                  checked={log.ticked.value.has(row)}
                  onChange={(on) => log.tick([row], on)}
                />
                {log.copyOf(row) && <span class="pill live">your copy</span>}
                <span class="spacer" />
                <Button
                  icon={Pencil}
                  label={`Edit row ${row + 1}`}
                  onClick={() => void openRow(row).then(focusConversation)}
                />
              </header>
              <RowView {...shown} Text={form.value === "markdown" ? Markdown : undefined} />
            </article>
          ))}
        </div>
      </div>
    </>
  );
}
