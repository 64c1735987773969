// Says when pasted text is read as something other than itself, with a switch for that.

import { Checkbox, Verdict } from "../ui/controls";

export interface Wrapped {
  /** What unwrapping does, or would do, to the text. Empty if it leaves the text as it is. */
  unwrapping: string[];
}

interface Props {
  wrapped: Wrapped | undefined;
  on: boolean;
  onChange: (on: boolean) => void;
}

export function Unwrapping({ wrapped, on, onChange }: Props) {
  if (!wrapped?.unwrapping.length) return null;
  return (
    <Verdict tone="note">
      {!on && <p>The text is read exactly as it stands. Unwrapping it would do this:</p>}
      <ul aria-label="Unwrapping" tabIndex={0}>
        {wrapped.unwrapping.map((note) => (
          <li key={note}>{note}</li>
        ))}
      </ul>
      <Checkbox label="Unwrap the text" checked={on} onChange={onChange} />
    </Verdict>
  );
}
