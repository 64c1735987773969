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
  return (
    <Dialog title={asked.title} onClose={close}>
      <p>{asked.text}</p>
      <div class="row actions">
        <Button look="outline" onClick={close}>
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
  icon: LucideIcon;
  run: () => void;
}

const MARGIN = 8;

export function Menu(props: { label: string; icon: LucideIcon; groups: MenuItem[][] }) {
  const id = useId();
  const ref = useRef<HTMLDivElement>(null);

  function place(): void {
    const menu = ref.current;
    const anchor = menu?.previousElementSibling?.getBoundingClientRect();
    if (!menu || !anchor || !menu.matches(":popover-open")) return;
    menu.style.top = `${anchor.bottom + MARGIN / 2}px`;
    menu.style.left = `${Math.max(MARGIN, anchor.right - menu.offsetWidth)}px`;
    menu.querySelector("button")?.focus();
  }

  function moveFocus(event: KeyboardEvent): void {
    const buttons = [...(ref.current?.querySelectorAll("button") ?? [])];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    buttons
      .at((buttons.indexOf(event.target as HTMLButtonElement) + step) % buttons.length)
      ?.focus();
  }

  return (
    <>
      <Button icon={props.icon} label={props.label} popovertarget={id} />
      <div ref={ref} id={id} class="menu" popover="auto" onToggle={place} onKeyDown={moveFocus}>
        {props.groups.map((items, group) => (
          <>
            {group > 0 && <hr />}
            {items.map(({ label, icon, run }) => (
              <Button key={label} icon={icon} popovertarget={id} onClick={run}>
                {label}
              </Button>
            ))}
          </>
        ))}
      </div>
    </>
  );
}
