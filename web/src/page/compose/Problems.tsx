import { CircleAlert, CircleCheck, TriangleAlert } from "lucide-preact";
import { count } from "../../format";
import { problems, problemsPending, type Problem } from "../state/prompt";
import { status } from "../state/python";
import { composeView, revealCard, showPane, showsConversation } from "../state/view";
import { Code } from "../ui/manual";

const MAX_SHOWN = 100;

export function goTo({ field, card }: Pick<Problem, "field" | "card">): void {
  if (field === "limit") {
    showPane("prompt");
    return;
  }
  if (field !== "json") {
    revealCard(card?.id);
    return;
  }
  composeView.value = "json";
  showsConversation.value = true;
}

export function Problems() {
  const [all, pending] = [problems.value, problemsPending.value];
  if (!all?.length) {
    const why = { loading: ": Python is starting", failed: ": Python has stopped", ready: "" };
    const checking = all && status.value.state === "ready" && "Checking…";
    return (
      <p class="problems none" aria-busy={pending}>
        {all && !pending && <CircleCheck size={14} aria-hidden />}
        {all && !pending
          ? "No problems found"
          : checking || `Not checked yet${why[status.value.state]}`}
      </p>
    );
  }
  return (
    <details class="problems" open aria-busy={pending}>
      <summary>{count(all.length, "problem")}</summary>
      <ul aria-label="Problems">
        {all.slice(0, MAX_SHOWN).map((problem, at) => {
          const { severity, message, code, message_index } = problem;
          const Icon = severity === "error" ? CircleAlert : TriangleAlert;
          return (
            <li key={at}>
              <button type="button" class="finding" onClick={() => goTo(problem)}>
                <Icon size={14} class={severity} role="img" aria-label={severity} />
                <span>{message}</span>
                {message_index !== null && <span class="place">Message {message_index + 1}</span>}
              </button>
              {code && <Code code={code} />}
            </li>
          );
        })}
        {all.length > MAX_SHOWN && <li class="finding muted">and {all.length - MAX_SHOWN} more</li>}
      </ul>
    </details>
  );
}
