// Numbers as people type them.

import { formatNumber } from "../../format";

export interface Range {
  low: number;
  high: number;
  whole: boolean;
  about?: string;
}

const GROUPED = /^[+-]?[1-9]\d{0,2}([,_ ]\d{3})+$/;
const NUMBER = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:(e[+-]?\d+)| ?([km]))?$/;

/** "8k" is 8,000. A comma only groups thousands, so that "0,7" is refused and never read as 7. */
export function readNumber(text: string, { low, high, whole }: Range): number | undefined {
  const typed = text.trim().toLowerCase();
  const plain = whole && GROUPED.test(typed) ? typed.replace(/[,_ ]/g, "") : typed;
  const [, digits, exponent = "", unit] = NUMBER.exec(plain) ?? [];
  const value = Number(`${digits}${unit ? (unit === "k" ? "e3" : "e6") : exponent}`);
  const fits = value >= low && value <= high && (!whole || Number.isSafeInteger(value));
  return fits ? value : undefined;
}

export function describeFault(label: string, text: string, { low, high, whole }: Range): string {
  const [from, to] = [low, high].map((end) =>
    formatNumber(Math.max(Number.MIN_SAFE_INTEGER, Math.min(end, Number.MAX_SAFE_INTEGER))),
  );
  const kind = whole ? "a whole number" : "a number";
  return `${label} must be ${kind} from ${from} to ${to}, not “${text.slice(0, 40)}”.`;
}
