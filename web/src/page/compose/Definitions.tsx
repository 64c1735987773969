// Tools and response formats: a name, a description, and a schema beside what the model will see.

import { useSignal } from "@preact/signals";
import { Braces, ChevronRight, Trash2, Wrench } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Definition } from "../state/draft";
import { python, useQuery } from "../state/python";
import { current, draft, options } from "../state/store";
import { Alert, Button, Field, Input } from "../ui/controls";
import { CodeEditor, TextBox } from "../ui/editors";
import { Lazy } from "../ui/Lazy";

type Kind = "tool" | "format";

interface ListProps {
  kind: Kind;
  prefix?: string;
  definitions: Definition[];
  onChange: (definitions: Definition[]) => void;
}

export function Definitions({ kind, prefix = "", definitions, onChange }: ListProps) {
  const [open, setOpen] = useState<number | null>(null);
  const known = useRef(definitions.length);
  const Icon = kind === "tool" ? Wrench : Braces;

  // One that was just added is about to be filled in.
  useLayoutEffect(() => {
    const added = definitions.length > known.current || definitions.length === 1;
    if (added && definitions.at(-1)?.name.startsWith(`new_${kind}`))
      setOpen(definitions.length - 1);
    known.current = definitions.length;
  }, [definitions.length]);

  if (!definitions.length) return null;
  return (
    <div class="definitions wide">
      {definitions.map((item, at) => (
        <Lazy key={at} height={35} eager={at < 20} pinned={at === open}>
          {() => (
            <>
              <div class="definition">
                <button
                  type="button"
                  aria-expanded={at === open}
                  onClick={() => setOpen(at === open ? null : at)}
                >
                  <ChevronRight size={14} class="chevron" aria-hidden />
                  <Icon size={14} aria-hidden />
                  <code>{prefix + item.name || "unnamed"}</code>
                  <span class="muted clipped">{item.description}</span>
                </button>
                <Button
                  icon={Trash2}
                  label={`Remove ${item.name}`}
                  onClick={() => {
                    setOpen(null);
                    onChange(definitions.toSpliced(at, 1));
                  }}
                />
              </div>
              {at === open && (
                <Editor
                  kind={kind}
                  item={item}
                  onChange={(next) => onChange(definitions.with(at, next))}
                />
              )}
            </>
          )}
        </Lazy>
      ))}
    </div>
  );
}

function Editor(props: { kind: Kind; item: Definition; onChange: (item: Definition) => void }) {
  const { kind, item, onChange } = props;
  const latest = useSignal(item);
  useLayoutEffect(() => void (latest.value = item), [item]);
  const { value, failure } = useQuery(
    () => ({ kind, definition: latest.value, schemas: options.value.schemas }),
    (params) => python.call("tools.preview", params),
  );
  // On its way, a name may for a moment be that of another tool.
  const beforeTyping = useRef({ name: item.name, strict: draft.peek().strict });

  function rename(name: string): void {
    const before = beforeTyping.current;
    onChange({ ...item, name });
    const strict = before.strict.map((other) => (other === before.name ? name : other));
    current.value.amend({ strict });
  }

  const previewName = kind === "tool" ? "TypeScript that the model sees" : "What the model sees";

  return (
    <div class="definition-editor">
      <Field label="Name">
        <Input
          class="code"
          value={item.name}
          onFocus={() => (beforeTyping.current = { name: item.name, strict: draft.value.strict })}
          onChange={(name) => rename(name ?? "")}
        />
      </Field>
      <Field label="Description">
        <TextBox
          label="Description"
          value={item.description ?? ""}
          onChange={(text) => onChange({ ...item, description: text || null })}
        />
      </Field>
      <div class="field">
        <span>JSON Schema</span>
        <CodeEditor
          label="JSON Schema"
          language="json"
          placeholder="No parameters"
          value={item.schema}
          failure={failure}
          onChange={(schema) => onChange({ ...item, schema })}
        />
      </div>
      <div class="field">
        <span>{previewName}</span>
        <pre class="preview" role="region" aria-label={previewName} tabIndex={0}>
          {!failure &&
            value?.split(/(\/\/.*)/, 5000).map((text, at) => (at % 2 ? <i>{text}</i> : text))}
        </pre>
      </div>
      {failure && <Alert>{failure.message}</Alert>}
    </div>
  );
}
