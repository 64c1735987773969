// Buttons, switches and fields in the page's style.

import { CircleAlert, CircleCheck, Info, TriangleAlert, type LucideIcon } from "lucide-preact";
import { Component, h, type ComponentChildren, type FunctionComponent, type JSX } from "preact";
import { useId, useRef, useState } from "preact/hooks";

type ButtonProps = Omit<JSX.IntrinsicElements["button"], "icon" | "label"> & {
  icon?: LucideIcon;
  /** The name of a button that shows only its icon, always or on narrow screens. */
  label?: string;
  look?: "primary" | "quiet" | "outline";
  /** Each of several quick clicks counts. On other buttons a double click acts once. */
  repeats?: boolean;
};

export function Button(props: ButtonProps) {
  const { icon: Icon, label, look = "quiet", repeats, children, ...rest } = props;
  return (
    <button
      type="button"
      class={`button ${look}`}
      aria-label={label}
      title={label}
      data-repeats={repeats}
      {...rest}
    >
      {Icon && <Icon size={16} aria-hidden />}
      {children && <span>{children}</span>}
    </button>
  );
}

interface ChoiceProps<T extends string> {
  label: string;
  value: T;
  choices: Record<T, string>;
  onChange: (value: T) => void;
}

/** Radio buttons drawn as one switch. */
export function Segmented<T extends string>({ label, value, choices, onChange }: ChoiceProps<T>) {
  const name = useId();
  return (
    <div class="segmented" role="radiogroup" aria-label={label}>
      {(Object.entries(choices) as [T, string][]).map(([key, text]) => (
        <label key={key}>
          <input type="radio" name={name} checked={key === value} onChange={() => onChange(key)} />
          <span>{text}</span>
        </label>
      ))}
    </div>
  );
}

export function Select<T extends string>({ label, value, choices, onChange }: ChoiceProps<T>) {
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value as T)}
    >
      {Object.entries<string>(choices).map(([key, text]) => (
        <option key={key} value={key}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Field(props: { label: string; wide?: boolean; children: ComponentChildren }) {
  return (
    <label class={props.wide ? "field wide" : "field"}>
      <span>{props.label}</span>
      {props.children}
    </label>
  );
}

type InputProps = Omit<JSX.IntrinsicElements["input"], "value" | "onChange"> & {
  value: string | null;
  /** Gets null when the box is emptied. */
  onChange: (value: string | null) => void;
  focusAtOnce?: boolean;
};

const focus = (element: HTMLElement | null) => element?.focus();

export function Input({ value, onChange, focusAtOnce, ...rest }: InputProps) {
  return h("input", {
    ref: focusAtOnce ? focus : undefined,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    ...rest,
    value: value ?? "",
    onInput: (event: Event) => onChange((event.currentTarget as HTMLInputElement).value || null),
  });
}

type SettledInputProps = Omit<InputProps, "onChange"> & { onChange: (text: string) => void };

/** For a value that makes no sense half typed: it changes on Enter, or when the box is left. */
export function SettledInput({ value, onChange, ...rest }: SettledInputProps) {
  const [typed, setTyped] = useState<string | null>(null);
  function settle(event: Event): void {
    if (event instanceof KeyboardEvent && event.key === "Escape" && typed !== null) {
      event.preventDefault();
      setTyped(null);
    }
    if (event instanceof KeyboardEvent && (event.key !== "Enter" || typed === null)) return;
    onChange((event.currentTarget as HTMLInputElement).value);
    setTyped(null);
  }
  return h("input", {
    ...rest,
    value: typed ?? value ?? "",
    onInput: (event: Event) => setTyped((event.currentTarget as HTMLInputElement).value),
    onChange: settle,
    onKeyDown: settle,
  });
}

/** For a name that changes as it is typed. Escape brings back the one that it had. */
export function NameInput({ onDone, ...props }: InputProps & { onDone?: () => void }) {
  const before = useRef(props.value);
  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    const isChanged = props.value !== before.current;
    if (isChanged || onDone) event.preventDefault();
    if (event.key === "Enter") before.current = props.value;
    else if (isChanged) props.onChange(before.current);
    onDone?.();
  }
  const remember = () => (before.current = props.value);
  return <Input {...props} onFocus={remember} onKeyDown={onKeyDown} onBlur={onDone} />;
}

export function Checkbox(props: {
  label: string;
  checked: boolean;
  onChange: (on: boolean) => void;
}) {
  return (
    <label class="checkbox">
      <input
        type="checkbox"
        checked={props.checked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

export function Alert({ children, action }: { children: ComponentChildren; action?: JSX.Element }) {
  return (
    <div class="alert" role="alert">
      <CircleAlert size={16} aria-hidden />
      <p>{children}</p>
      {action}
    </div>
  );
}

export function Verdict(props: { tone: "good" | "warning" | "note"; children: ComponentChildren }) {
  const Icon = { good: CircleCheck, warning: TriangleAlert, note: Info }[props.tone];
  return (
    <div class={`verdict ${props.tone}`} role="status">
      <Icon size={16} aria-hidden />
      <div>{props.children}</div>
    </div>
  );
}

/** The library's messages put commands between backticks. */
export const withCode = (text: string) =>
  text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? <code>{part}</code> : part));

/** Escape presses it too: see ../shell/input.ts. */
export function Cancel({ onClick }: { onClick: () => void }) {
  return (
    <Button look="outline" aria-keyshortcuts="Escape" onClick={onClick}>
      Cancel
    </Button>
  );
}

export function Waiting({ onCancel, children }: { onCancel: () => void; children: string }) {
  return (
    <div class="row status">
      <p role="status">{children}</p>
      <Cancel onClick={onCancel} />
    </div>
  );
}

export function Empty(props: { icon: LucideIcon; title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <props.icon size={22} aria-hidden />
      <strong>{props.title}</strong>
      <p>{props.children}</p>
    </div>
  );
}

/** Skips a component while its props are the same. preact/compat's `memo` also changes events. */
export function memo<Props extends object>(view: FunctionComponent<Props>) {
  return class extends Component<Props> {
    override shouldComponentUpdate(next: Props) {
      return (Object.keys(next) as (keyof Props)[]).some((key) => next[key] !== this.props[key]);
    }
    render(props: Props) {
      return h(view, props);
    }
  };
}
