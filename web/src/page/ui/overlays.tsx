// Dialogs and menus. The browser's own <dialog> and popovers handle focus and Escape.

import { X, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { question } from "../state/view";
import { Button } from "./controls";

interface DialogProps {
  title: string;
  wide?: boolean;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, wide, onClose, children }: DialogProps) {
  const ref = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    // Closing, unlike removal, gives the focus back to where it was.
    return () => dialog?.close();
  }, []);
  return (
    <dialog
      ref={ref}
      class={wide ? "wide" : undefined}
      aria-labelledby={id}
      onCancel={onClose}
      onMouseDown={(event) => event.target === ref.current && event.detail < 2 && onClose()}
    >
      <div class="dialog-body">
        <div class="dialog-title">
          <h2 id={id}>{title}</h2>
          <Button icon={X} label="Close" onClick={onClose} />
        </div>
        {children}
      </div>
    </dialog>
  );
}

export function Confirmation() {
  const asked = question.value;
  if (!asked) return null;
  const close = () => (question.value = null);
  function decline(): void {
    close();
    asked?.decline?.();
  }
  return (
    <Dialog title={asked.title} onClose={decline}>
      <p>{asked.text}</p>
      <div class="row actions">
        <Button look="outline" onClick={decline}>
          Cancel
        </Button>
        <Button
          look="primary"
          onClick={() => {
            close();
            asked.run();
          }}
        >
          {asked.action}
        </Button>
      </div>
    </Dialog>
  );
}

export interface MenuItem {
  label: string;
  hint?: string;
  icon: LucideIcon;
  run: () => void;
  disabled?: boolean;
}

interface MenuProps {
  label: string;
  icon: LucideIcon;
  look?: "primary";
  groups: MenuItem[][];
}

const MARGIN = 8;

export function Menu(props: MenuProps) {
  const id = useId();
  const ref = useRef<HTMLDivElement>(null);

  function place(): void {
    const menu = ref.current;
    const anchor = menu?.previousElementSibling?.getBoundingClientRect();
    if (!menu || !anchor || !menu.matches(":popover-open")) return;
    menu.style.top = `${anchor.bottom + MARGIN / 2}px`;
    menu.style.left = `${Math.max(MARGIN, anchor.right - menu.offsetWidth)}px`;
    menu.querySelector<HTMLElement>("button:enabled")?.focus();
  }

  function choose(run: () => void): void {
    ref.current?.hidePopover();
    run();
  }

  function moveFocus(event: KeyboardEvent): void {
    const buttons = [...(ref.current?.querySelectorAll<HTMLButtonElement>("button:enabled") ?? [])];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    buttons
      .at((buttons.indexOf(event.target as HTMLButtonElement) + step) % buttons.length)
      ?.focus();
  }

  return (
    <>
      <Button look={props.look} icon={props.icon} label={props.label} popovertarget={id} />
      <div ref={ref} id={id} class="menu" popover="auto" onToggle={place} onKeyDown={moveFocus}>
        {props.groups.map((items, group) => (
          <>
            {group > 0 && <hr />}
            {items.map(({ label, hint, icon, run, disabled }) => (
              <Button
                key={label}
                icon={icon}
                aria-description={hint}
                disabled={disabled}
                onClick={() => choose(run)}
              >
                {label}
                {hint && <small aria-hidden>{hint}</small>}
              </Button>
            ))}
          </>
        ))}
      </div>
    </>
  );
}
