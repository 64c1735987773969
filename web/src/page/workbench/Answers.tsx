// How each tool answers its calls, and the limits on a run to the end.

import { computed, signal } from "@preact/signals";
import { count } from "../../format";
import { PYTHON_TOOL, withKind, type Answer } from "../state/draft";
import { recipientsIn } from "../state/messages";
import { readNumber } from "../state/numbers";
import { openCalls } from "../state/outline";
import { cards, setWorkbench, workbench } from "../state/store";
import { Button, Field, Input, Segmented } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { Lazy } from "../ui/Lazy";
import { allowedHost, HOST } from "./distribution";
import { NUMBERS, type NumberName } from "./plan";

const KINDS = { typed: "I type it", fixed: "Fixed result", python: "Python" };

const showsAnswers = signal(false);

export function revealAnswers(): void {
  showsAnswers.value = true;
  document.querySelector<HTMLElement>(".answers summary")?.focus();
}

const declared = computed(() => [
  ...recipientsIn(cards.value),
  ...openCalls.value.flatMap(({ call }) => call.recipient ?? []),
]);

/** A tool that has gone stays listed for as long as something is typed for it. */
const toolNames = computed(() => {
  const typed = Object.entries(workbench.value.answers).filter(
    ([, { text, others = {} }]) => text || Object.values(others).some(Boolean),
  );
  return [...new Set([...declared.value, ...typed.map(([name]) => name)])];
});

const kindOf = (name: string) => workbench.value.answers[name]?.kind ?? "typed";
export const answersItself = (name: string) => name === PYTHON_TOOL || kindOf(name) !== "typed";
export const canRunToEnd = computed(() => declared.value.some(answersItself));

export function Answers() {
  const names = toolNames.value;
  if (!names.length) return null;
  const automatic = names.filter(answersItself).length;
  return (
    <details
      class="box answers"
      open={showsAnswers.value}
      onToggle={(event) => (showsAnswers.value = event.currentTarget.open)}
    >
      <summary class="status">
        Tools that answer themselves: {automatic} of {count(names.length, "tool")}
      </summary>
      {showsAnswers.value && (
        <>
          {names.map((name, at) => (
            <Lazy key={name} height={44} eager={at < 20}>
              {() => (name === PYTHON_TOOL ? <PythonTool /> : <ToolAnswer name={name} />)}
            </Lazy>
          ))}
          <div class="row wraps">
            <NumberField name="max_steps" />
            <NumberField name="seconds" />
          </div>
        </>
      )}
    </details>
  );
}

export function NumberField({ name }: { name: NumberName }) {
  return (
    <Field label={NUMBERS[name].label}>
      <Input
        class="short"
        inputMode="numeric"
        aria-invalid={readNumber(workbench.value[name], NUMBERS[name]) === undefined}
        value={workbench.value[name]}
        onChange={(text) => setWorkbench({ [name]: text ?? "" }, name)}
      />
    </Field>
  );
}

function PythonTool() {
  const isAllowed = allowedHost.value === HOST;
  return (
    <div class="row status wraps">
      <p>
        <code>python</code> runs what the model writes, in a sandbox with no network. It has{" "}
        {Object.keys(BUILD.sandbox.packages).join(", ")} and the standard library. The page fetches
        others, such as pandas and matplotlib, from {HOST}
        {isAllowed ? "." : ", and asks first."}
      </p>
      {isAllowed && <Button onClick={() => (allowedHost.value = "")}>Ask me first</Button>}
    </div>
  );
}

function ToolAnswer({ name }: { name: string }) {
  const { answers } = workbench.value;
  const answer = answers[name] ?? { kind: "typed", text: "" };
  const set = (change: Partial<Answer>, field?: string) =>
    setWorkbench({ answers: { ...answers, [name]: { ...answer, ...change } } }, field);
  const isCode = answer.kind === "python";
  return (
    <div class="field" role="group" aria-label={name}>
      <div class="row wraps">
        <code class="clipped">{name}</code>
        {!declared.value.includes(name) && <span class="pill warning">not declared</span>}
        <span class="spacer" />
        <Segmented
          label={`How ${name} answers`}
          value={answer.kind}
          choices={KINDS}
          onChange={(kind) => set(withKind(answer, kind))}
        />
      </div>
      {answer.kind !== "typed" && (
        <TextBox
          code
          label={`${isCode ? "Code" : "Result"} of ${name}`}
          placeholder={
            isCode
              ? '# Each argument is a variable.\nreturn {"asked": arguments}'
              : "What every call gets back"
          }
          value={answer.text}
          onChange={(text) => set({ text }, `answer ${name}`)}
        />
      )}
    </div>
  );
}
