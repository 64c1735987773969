// Links into the manual, which manual.js builds from docs/.

import { CircleHelp } from "lucide-preact";
import { site } from "../state/python";

/** `place` is a page of docs/ without its suffix, and perhaps an anchor: "logs#traffic". */
export function manualUrl(place: string): string {
  const [page = "", anchor] = place.split("#");
  return new URL(`manual/${page}.html${anchor ? `#${anchor}` : ""}`, site).href;
}

export function Help({ on, place }: { on: string; place: string }) {
  const label = `Help on ${on}`;
  return (
    <a
      class="button quiet help"
      href={manualUrl(place)}
      target="_blank"
      aria-label={label}
      title={label}
    >
      <CircleHelp size={16} aria-hidden />
    </a>
  );
}

/** A finding's code. A row such as `differs-*` explains all the codes that start that way. */
export function Code({ code }: { code: string }) {
  const row = [code, code.replace(/-.*/, "-*")].find((name) => Object.hasOwn(BUILD.codes, name));
  if (!row) return <code>{code}</code>;
  return (
    <a class="explained" href={manualUrl(`${BUILD.codes[row]}#code-${row}`)} target="_blank">
      <code>{code}</code>
    </a>
  );
}
