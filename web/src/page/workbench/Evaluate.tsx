// The form of an evaluation: what is run, in which variants, and what a reply must do.

import { Download, FlaskConical, FolderOpen, Plus, Square, Table, Trash2, X } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { count } from "../../format";
import type { ExportedSuite } from "../../runtime/messages";
import { log } from "../logs/log";
import { refusal, running, stop } from "../run/runner";
import { backend } from "../run/settings";
import { target } from "../run/worker";
import type { CHECK_KINDS, Variant } from "../state/draft";
import { chosenRows } from "../state/files";
import { toFailure } from "../state/python";
import { announce, cards, current, setWorkbench, workbench } from "../state/store";
import { complain } from "../state/view";
import { Alert, Button, Field, Input, Select, Verdict, withCode } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { Help } from "../ui/manual";
import { pickFiles } from "../ui/transfer";
import { NumberField } from "./Answers";
import * as state from "./evaluation";
import { startOf } from "./plan";
import { Results } from "./Results";

const EFFORTS = { "": "As shown", low: "Low", medium: "Medium", high: "High" };
type CheckKind = (typeof CHECK_KINDS)[number];
const CHECKS: Record<CheckKind, [label: string, hint: string]> = {
  calls: ["Calls the tool", "any tool"],
  not_calls: ["Does not call", "any tool"],
  arguments_fit: ["Arguments fit the schema", "of any tool"],
  contains: ["Answer contains", "some text"],
  not_contains: ["Answer lacks", "some text"],
  matches: ["Answer matches", "a regular expression"],
  not_matches: ["Answer does not match", "a regular expression"],
  python: ["Python is true", "len(answer) < 200 and len(calls) == 1"],
  correct: ["Is the row's own answer", "needs no value"],
};
const CHECK_LABELS = Object.fromEntries(
  Object.entries(CHECKS).map(([k, [label]]) => [k, label]),
) as Record<CheckKind, string>;

export function Evaluate() {
  const doc = current.value;
  useEffect(() => void state.loadEvaluation(doc), [doc]);
  const shown = state.evaluation.value;
  return (
    <>
      <section class="box plan" aria-label="Evaluation">
        <Rows />
        <CodeOfFile />
        <Variants />
        <Checks />
        <Actions key={doc.id} />
        {refusal.value && <Alert>{withCode(refusal.value)}</Alert>}
      </section>
      {shown && <Results key={shown.time} evaluation={shown} />}
    </>
  );
}

function Rows() {
  const file = state.chosenFile.value?.file;
  const choose = () =>
    pickFiles({}, ([picked]) => picked && void state.chooseFile(picked).catch(complain));
  function useLog(): void {
    const rows = chosenRows();
    if (rows) state.chooseFile(rows).catch(complain);
  }
  return (
    <div class="row wraps status">
      <p>
        {file ? (
          <>
            Runs each row of <b>{file.name}</b>, in this conversation's place.
          </>
        ) : (
          `Each run starts after message ${startOf(cards.value).length}, and goes on while its tools answer.`
        )}
      </p>
      {file ? (
        <Button look="outline" icon={X} onClick={state.forgetFile}>
          Use this conversation
        </Button>
      ) : (
        <>
          {log.value && (
            <Button look="outline" icon={Table} onClick={useLog}>
              Use the log's {count(log.value.chosen.value, "row")}
            </Button>
          )}
          <Button look="outline" icon={FolderOpen} onClick={choose}>
            Use a file's rows
          </Button>
        </>
      )}
    </div>
  );
}

function CodeOfFile() {
  const code = state.chosenFile.value?.code ?? [];
  if (!code.length) return null;
  return (
    <Verdict tone="warning">
      <b>This file brings Python. The runs execute it in the sandbox, and an export includes it.</b>
      <ul class="file-code" aria-label="Python in the file" tabIndex={0}>
        {code.map(({ place, source }, at) => (
          <li key={at}>
            {place}: <code>{source}</code>
          </li>
        ))}
      </ul>
    </Verdict>
  );
}

function Variants() {
  const { variants } = workbench.value;
  function add(): void {
    const blank = { effort: "", instructions: "", model: "", server: "" } as const;
    let number = 1;
    while (variants.some(({ name }) => name === `Variant ${number}`)) number++;
    setWorkbench({ variants: [...variants, { name: `Variant ${number}`, ...blank }] });
  }
  return (
    <>
      <Heading
        title="Variants"
        hint="An empty field stays as shown"
        action="Add a variant"
        run={add}
      />
      {variants.map((variant, at) => (
        <VariantFields key={at} variant={variant} at={at} />
      ))}
    </>
  );
}

function VariantFields({ variant, at }: { variant: Variant; at: number }) {
  const { variants } = workbench.value;
  const set = (name: keyof Variant) => (text: string | null) =>
    setWorkbench(
      { variants: variants.with(at, { ...variant, [name]: text ?? "" }) },
      `variant ${at} ${name}`,
    );
  function remove(): void {
    setWorkbench({ variants: variants.toSpliced(at, 1) });
    announce(`Removed the variant ${variant.name}.`);
  }
  return (
    <div class="variant" role="group" aria-label={`Variant ${at + 1}`}>
      <Field label="Name">
        <Input value={variant.name} onChange={set("name")} />
      </Field>
      <Field label="Effort">
        <Select label="Effort" value={variant.effort} choices={EFFORTS} onChange={set("effort")} />
      </Field>
      <Field label="Other model">
        <Input value={variant.model} onChange={set("model")} />
      </Field>
      <Field label="Other server">
        <Input inputMode="url" value={variant.server} onChange={set("server")} />
      </Field>
      <div class="row ends">
        <Field label="Other instructions" wide>
          <TextBox
            label="Other instructions"
            value={variant.instructions}
            onChange={set("instructions")}
          />
        </Field>
        <Button icon={Trash2} label={`Remove variant ${at + 1}`} onClick={remove} />
      </div>
    </div>
  );
}

function Checks() {
  const { checks } = workbench.value;
  const add = () => setWorkbench({ checks: [...checks, { kind: "contains", value: "" }] });
  function remove(at: number): void {
    setWorkbench({ checks: checks.toSpliced(at, 1) });
    announce("Removed the check.");
  }
  return (
    <>
      <Heading title="Checks" hint="A run passes if all hold" action="Add a check" run={add} />
      {checks.map((check, at) => (
        <div key={at} class="row wraps check">
          <Select
            label={`Kind of check ${at + 1}`}
            value={check.kind}
            choices={CHECK_LABELS}
            onChange={(kind) => setWorkbench({ checks: checks.with(at, { ...check, kind }) })}
          />
          <Input
            class="code"
            aria-label={`Value of check ${at + 1}`}
            placeholder={CHECKS[check.kind][1]}
            value={check.value}
            onChange={(text) =>
              setWorkbench(
                { checks: checks.with(at, { ...check, value: text ?? "" }) },
                `check ${at}`,
              )
            }
          />
          <Button icon={Trash2} label={`Remove check ${at + 1}`} onClick={() => remove(at)} />
        </div>
      ))}
    </>
  );
}

function Heading(props: { title: string; hint: string; action: string; run: () => void }) {
  return (
    <div class="section-title">
      <h3>{props.title}</h3>
      <span class="status">{props.hint}</span>
      <span class="spacer" />
      <Button icon={Plus} onClick={props.run}>
        {props.action}
      </Button>
    </div>
  );
}

const quoted = (word: string) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function commandFor({ runs_code }: ExportedSuite): string {
  const { url, model } = target.value;
  const where = backend.value === "worker" && model ? [url, "--remote-model", model] : ["MODEL"];
  const flags = ["--model", ...where, ...(runs_code ? ["--allow-python"] : [])];
  return ["harmony", "eval", "evaluation.json", ...flags].map(quoted).join(" ");
}

function Actions() {
  const [exported, setExported] = useState<ExportedSuite | null>(null);
  const shown = state.evaluation.value;
  const isUnfinished =
    shown && (shown.results.length < shown.total || shown.totals.some(([, { errors }]) => errors));
  function exportIt(): void {
    refusal.value = null;
    state.exportSuite().then(setExported, (e: unknown) => (refusal.value = toFailure(e).message));
  }
  return (
    <>
      <div class="row wraps ends">
        <NumberField name="runs" />
        <span class="spacer" />
        <Help on="evaluations" place="evaluation" />
        <Button look="outline" icon={Download} onClick={exportIt}>
          Export for CI
        </Button>
        {isUnfinished && !running.value && (
          <Button look="outline" onClick={() => void state.evaluate(true)}>
            Go on
          </Button>
        )}
        <Button
          look="outline"
          icon={running.value ? Square : FlaskConical}
          onClick={() => (running.value ? stop() : void state.evaluate(false))}
        >
          {running.value ? "Stop the runs" : "Start the runs"}
        </Button>
      </div>
      {exported && (
        <Verdict tone="note">
          <p>
            Run it with <kbd>{commandFor(exported)}</kbd>
            {exported.runs_code && " There, its Python has your rights: it has no sandbox."}
          </p>
          {exported.notes.map((note) => (
            <p key={note}>{note}</p>
          ))}
        </Verdict>
      )}
    </>
  );
}
