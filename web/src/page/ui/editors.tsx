// Boxes for text: a plain one that grows with its content, and CodeMirror.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Failure } from "../../runtime/protocol";
import { complain } from "../state/view";
import type { Editor, EditorSettings } from "./codemirror";

// A <textarea> lays out all of its text at each keystroke; CodeMirror, only what is visible.
const LONG_TEXT = 8000;

type CodeEditorProps = EditorSettings & { value: string; failure?: Failure; autofocus?: boolean };

export function CodeEditor(props: CodeEditorProps) {
  const host = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;
  const [editor, setEditor] = useState<Editor | null>(null);

  useEffect(() => {
    let created: Editor | undefined;
    import("./codemirror").then(
      ({ createEditor }) => {
        if (!host.current) return;
        const onChange = props.onChange && ((text: string) => latest.current.onChange?.(text));
        created = createEditor(host.current, latest.current.value, { ...props, onChange });
        if (props.autofocus) host.current.focus();
        setEditor(created);
      },
      () => complain("The editor could not be loaded. Reload the page: your work is saved."),
    );
    return () => created?.destroy();
  }, []);
  useLayoutEffect(() => editor?.setText(props.value), [editor, props.value]);
  useLayoutEffect(() => editor?.setFailure(props.failure), [editor, props.failure]);

  return <div ref={host} class="editor" />;
}

interface TextBoxProps {
  label: string;
  value: string;
  placeholder?: string;
  code?: boolean;
  /** In a dialog, it takes the focus as that opens. */
  autofocus?: boolean;
  onChange: (text: string) => void;
}

export function TextBox({ code, ...props }: TextBoxProps) {
  const box = useRef<HTMLTextAreaElement>(null);
  const needsEditor = useRef(false);
  // A <textarea> would also turn CRLF into LF, and with that change the tokens.
  needsEditor.current ||= props.value.length > LONG_TEXT || props.value.includes("\r");
  if (needsEditor.current) {
    return <CodeEditor {...props} autofocus={box.current === document.activeElement} />;
  }

  function keepCarriageReturns(event: Event, inserted: string | null | undefined): void {
    if (!code || !box.current || !inserted?.includes("\r")) return;
    event.preventDefault();
    const { selectionStart, selectionEnd, value } = box.current;
    props.onChange(value.slice(0, selectionStart) + inserted + value.slice(selectionEnd));
  }

  return (
    <textarea
      ref={box}
      class={code ? "code" : undefined}
      aria-label={props.label}
      placeholder={props.placeholder}
      autofocus={props.autofocus}
      spellcheck={false}
      // For browsers without `field-sizing`.
      rows={Math.min(12, props.value.split("\n").length + Math.floor(props.value.length / 80))}
      value={props.value}
      onInput={(event) => props.onChange(event.currentTarget.value)}
      onPaste={(event) => keepCarriageReturns(event, event.clipboardData?.getData("text/plain"))}
      onDrop={(event) => keepCarriageReturns(event, event.dataTransfer?.getData("text/plain"))}
      onBeforeInput={(event) => keepCarriageReturns(event, event.data)}
    />
  );
}
