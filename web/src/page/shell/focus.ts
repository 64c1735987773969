// Keeps the keyboard's place: when the element in focus goes away, the nearest one takes over.

const FOCUSABLE = "button, a[href], summary, input, select, textarea, [tabindex]";
/** Focus in one of these would bring up a phone's keyboard, and take the next paste. */
export const TEXT_FIELDS =
  "textarea, input:not([type=radio], [type=checkbox], [type=range]), .editor";

/** An element, and each of its ancestors with the index of the child that led to it. */
interface Place {
  element: HTMLElement;
  trail: [parent: Element, index: number][];
}

let last: Place | undefined;
/** The last one outside the dialogs and notices, to which those lead back. */
let lastOnPage: Place | undefined;
let frame = 0;

function remember(element: HTMLElement | null): void {
  last = undefined;
  if (!element) return;
  const trail: Place["trail"] = [];
  for (let child: Element = element; child.parentElement; child = child.parentElement) {
    if (child.parentElement.id === "app") break;
    trail.push([child.parentElement, [...child.parentElement.children].indexOf(child)]);
  }
  last = { element, trail };
  if (element.closest("header, main, nav")) lastOnPage = last;
}

const canFocus = (element: Element) =>
  element.isConnected && !element.matches(":disabled") && element.getClientRects().length > 0;

/** What stands where the element stood, or else what follows or comes before that. */
function* candidatesFor({ element, trail }: Place): Generator<Element> {
  yield element;
  for (const [parent, index] of trail) {
    if (!parent.isConnected) continue;
    const children = [...parent.children];
    for (const child of [...children.slice(index), ...children.slice(0, index).reverse()]) {
      const inside = [child, ...child.querySelectorAll(FOCUSABLE)];
      yield* inside.filter((other) => other.matches(FOCUSABLE) && !other.matches(TEXT_FIELDS));
    }
  }
}

function restore(): void {
  frame = 0;
  const active = document.activeElement;
  if (!last || (active && active !== document.body && canFocus(active))) return;
  for (const place of [last, lastOnPage]) {
    for (const candidate of place ? candidatesFor(place) : []) {
      if (!canFocus(candidate)) continue;
      (candidate as HTMLElement).focus({ preventScroll: true });
      // Behind a dialog, nothing takes it.
      if (document.activeElement === candidate) return;
    }
  }
  document.querySelector<HTMLElement>("header button")?.focus();
}

export function keepFocus(): void {
  addEventListener("focusin", ({ target }) => remember(target as HTMLElement));
  // A click on plain text gives the focus up on purpose.
  addEventListener("pointerdown", ({ target }) => remember((target as Element).closest(FOCUSABLE)));
  new MutationObserver(() => (frame ||= requestAnimationFrame(restore))).observe(document.body, {
    subtree: true,
    childList: true,
    attributeFilter: ["disabled", "hidden", "open", "data-shows", "data-size"],
  });
}
