// The forms for the structured content of system and developer messages.

import { Plus, Trash2 } from "lucide-preact";
import { Fragment } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Definition, DeveloperPart, Namespace, SystemPart } from "../state/draft";
import { definition, functions } from "../state/messages";
import { python } from "../state/python";
import { complain } from "../state/view";
import { Button, Checkbox, Field, Input, Select } from "../ui/controls";
import { TextBox } from "../ui/editors";
import { Definitions } from "./Definitions";

const BUILT_IN = ["browser", "python"];
const isBuiltIn = (key: string) => BUILT_IN.includes(key);

interface Props<Part> {
  part: Part;
  onChange: (part: Part) => void;
}

export function SystemSettings(props: Props<SystemPart>) {
  const { part } = props;
  const latest = useRef(props);
  latest.current = props;
  const set = (change: Partial<SystemPart>) =>
    latest.current.onChange({ ...latest.current.part, ...change });
  const setTools = (tools: Namespace[]) => set({ tools });
  const channels = part.channel_config;

  async function setBuiltIn(name: string, on: boolean): Promise<void> {
    const added = on ? [await python.call("tools.built_in", { name })] : [];
    set({ tools: [...latest.current.part.tools.filter(({ key }) => key !== name), ...added] });
  }

  return (
    <div class="settings">
      <Field label="Reasoning">
        <Select
          label="Reasoning"
          value={part.reasoning_effort ?? "none"}
          choices={{ Low: "low", Medium: "medium", High: "high", none: "not stated" }}
          onChange={(effort) => set({ reasoning_effort: effort === "none" ? null : effort })}
        />
      </Field>
      <Field label="Current date">
        <Input
          placeholder="YYYY-MM-DD"
          value={part.conversation_start_date}
          onChange={(date) => set({ conversation_start_date: date })}
        />
      </Field>
      <div class="field" role="group" aria-label="Built-in tools">
        <span>Built-in tools</span>
        <div class="row">
          {BUILT_IN.map((name) => (
            <Checkbox
              key={name}
              label={name}
              checked={part.tools.some(({ key }) => key === name)}
              onChange={(on) => void setBuiltIn(name, on).catch(complain)}
            />
          ))}
        </div>
      </div>
      <details class="wide">
        <summary>Identity, cutoff and channels</summary>
        <div class="settings">
          <Field label="Model identity" wide>
            <TextBox
              label="Model identity"
              value={part.model_identity ?? ""}
              onChange={(text) => set({ model_identity: text || null })}
            />
          </Field>
          <Field label="Knowledge cutoff">
            <Input
              value={part.knowledge_cutoff}
              onChange={(text) => set({ knowledge_cutoff: text })}
            />
          </Field>
          <Field label="Valid channels">
            <ListInput
              value={channels?.valid_channels ?? []}
              onChange={(valid_channels) => {
                const channel_required = channels?.channel_required ?? true;
                set({ channel_config: { valid_channels, channel_required } });
              }}
            />
          </Field>
          <Checkbox
            label="Channel required"
            checked={channels?.channel_required ?? false}
            onChange={(channel_required) =>
              set({ channel_config: { valid_channels: [], ...channels, channel_required } })
            }
          />
          <Namespaces namespaces={part.tools} shows={isBuiltIn} onChange={setTools} />
        </div>
      </details>
      <Namespaces namespaces={part.tools} shows={(key) => !isBuiltIn(key)} onChange={setTools} />
    </div>
  );
}

const listIn = (text: string) => text.split(/[\s,]+/).filter(Boolean);

/** Shows the text as it was typed for as long as that spells the list. */
function ListInput({ value, onChange }: { value: string[]; onChange: (list: string[]) => void }) {
  const [typed, setTyped] = useState("");
  return (
    <Input
      value={listIn(typed).join() === value.join() ? typed : value.join(", ")}
      onChange={(text) => {
        setTyped(text ?? "");
        onChange(listIn(text ?? ""));
      }}
    />
  );
}

function unusedName(stem: string, taken: Definition[]): string {
  let name = stem;
  for (let n = 2; taken.some((other) => other.name === name); n++) name = `${stem}_${n}`;
  return name;
}

const STARTING_SCHEMA = {
  type: "object",
  properties: { query: { type: "string" } },
  required: ["query"],
};

export function DeveloperSettings(props: Props<DeveloperPart>) {
  const { part } = props;
  const latest = useRef(props);
  latest.current = props;
  const set = (change: Partial<DeveloperPart>) =>
    latest.current.onChange({ ...latest.current.part, ...change });
  const formats = part.response_formats;

  async function addTool(): Promise<void> {
    const at = part.tools.findIndex(({ key }) => key === "functions");
    const namespace = part.tools[at] ?? functions([]);
    const tool = definition(unusedName("new_tool", namespace.tools), "", STARTING_SCHEMA);
    // Tools that are kept as text would become a comment on the new one, so it joins them as text.
    const next = isText(namespace)
      ? await python.call("tools.add_as_text", { namespace, definition: tool })
      : { ...namespace, tools: [...namespace.tools, tool] };
    if (latest.current.part.tools !== part.tools) return;
    set({ tools: at < 0 ? [...part.tools, next] : part.tools.with(at, next) });
  }

  function addFormat(): void {
    const format = definition(unusedName("new_format", formats), "", STARTING_SCHEMA);
    set({ response_formats: [...formats, { ...format, description: null }] });
  }

  return (
    <>
      <div class="card-text">
        <TextBox
          label="Instructions"
          placeholder="Instructions: what other chat formats call the system prompt"
          value={part.instructions ?? ""}
          onChange={(text) => set({ instructions: text || null })}
        />
      </div>
      <div class="settings">
        <Namespaces namespaces={part.tools} onChange={(tools) => set({ tools })} />
        <Definitions
          kind="format"
          definitions={formats}
          onChange={(next) => set({ response_formats: next })}
        />
        <div class="row wide">
          <Button icon={Plus} label="Add tool" onClick={() => void addTool().catch(complain)}>
            Tool
          </Button>
          <Button icon={Plus} label="Add response format" onClick={addFormat}>
            Response format
          </Button>
        </div>
      </div>
    </>
  );
}

interface NamespacesProps {
  namespaces: Namespace[];
  shows?: (key: string) => boolean;
  onChange: (namespaces: Namespace[]) => void;
}

/** A namespace with no tools is its description, which reaches the prompt as it stands. */
const isText = ({ tools, description }: Namespace) => !tools.length && Boolean(description);

function Namespaces({ namespaces, shows = () => true, onChange }: NamespacesProps) {
  return namespaces.map((namespace, at) => {
    if (!shows(namespace.key)) return null;
    const { key, name, description, tools } = namespace;
    const set = (change: Partial<Namespace>) =>
      onChange(namespaces.with(at, { ...namespace, ...change }));
    const remove = () => onChange(namespaces.toSpliced(at, 1));
    const label = tools.length ? `About the tools in ${name}` : `The tools in ${name}, as text`;
    return (
      <Fragment key={key}>
        {(description !== null || !tools.length) && (
          <div class="field wide namespace">
            <span>{label}</span>
            <TextBox
              code={!tools.length}
              label={label}
              value={description ?? ""}
              onChange={(text) => set({ description: text })}
            />
            {!tools.length && <Button icon={Trash2} label={`Remove ${name}`} onClick={remove} />}
          </div>
        )}
        <Definitions
          kind="tool"
          prefix={`${name}.`}
          definitions={tools}
          onChange={(next) => (next.length || description ? set({ tools: next }) : remove())}
        />
      </Fragment>
    );
  });
}
