// Where the tokens go, and how much of the context they take.

import { formatNumber } from "../../format";
import { KINDS, type Kind } from "../state/messages";
import { readNumber } from "../state/numbers";
import { kindOf } from "../state/outline";
import { CONTEXT_LENGTHS, limitFault, prompt, type Prompt } from "../state/prompt";
import { current, draft, edit, options } from "../state/store";
import { Input } from "../ui/controls";

function sharesOf({ cards, segments }: Prompt): [Kind, number][] {
  const shares = { system: 0, tools: 0, user: 0, reasoning: 0, call: 0, answer: 0 };
  segments.forEach(({ ids, tool_tokens }, index) => {
    const card = cards[index];
    const kind = card ? kindOf(card) : "answer";
    if (kind) shares[kind] += ids.length - tool_tokens;
    shares.tools += tool_tokens;
  });
  return (Object.entries(shares) as [Kind, number][]).filter(([, tokens]) => tokens > 0);
}

const learnedIn = ({ segments }: Prompt) =>
  segments.reduce(
    (sum, { ids, learned_from }) => sum + ids.length - (learned_from ?? ids.length),
    0,
  );

export function Budget() {
  const rendered = prompt.value.failure ? undefined : prompt.value.value;
  const [typed, fault] = [draft.value.limit, limitFault.value];
  const limit = options.value.context_length;
  const total = rendered?.total ?? 0;
  const shares = rendered ? sharesOf(rendered) : [];
  const percent = (100 * total) / limit;

  function setLimit(text: string): void {
    const context_length = readNumber(text, CONTEXT_LENGTHS) ?? limit;
    const same = context_length === limit;
    edit({ limit: text, ...(!same && { options: { ...options.value, context_length } }) }, "limit");
  }

  return (
    <div class="budget" role="group" aria-label="Token budget">
      <div class="budget-total">
        <span>
          <strong data-testid="token-count">{rendered ? formatNumber(total) : "–"}</strong> tokens
        </span>
        <span class="spacer" />
        <meter aria-label="Context used" value={fault ? 0 : total} max={limit} high={limit * 0.9} />
        <span class={total > limit ? "error" : "muted"}>
          {fault || !rendered ? "–" : percent.toFixed(percent < 10 ? 1 : 0)}% of
        </span>
        <Input
          aria-label="Context length"
          title="Context length"
          aria-invalid={Boolean(fault)}
          value={typed ?? formatNumber(limit)}
          onChange={(text) => setLimit(text ?? "")}
          onBlur={() => typed === null || fault || current.value.amend({ limit: null })}
        />
      </div>
      {fault && (
        <p class="error" role="alert">
          {fault.message}
        </p>
      )}
      <div class="budget-bar" aria-hidden>
        {shares.map(([kind, tokens]) => (
          <span key={kind} class={kind} style={{ flexGrow: tokens }} />
        ))}
      </div>
      <ul class="legend">
        {shares.map(([kind, tokens]) => (
          <li key={kind} class={kind}>
            {KINDS[kind]} <b>{formatNumber(tokens)}</b>
          </li>
        ))}
        {rendered?.options.mode === "training" && (
          <li class="mask">
            In the loss <b>{formatNumber(learnedIn(rendered))}</b>
          </li>
        )}
      </ul>
    </div>
  );
}
