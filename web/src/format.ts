export function formatBytes(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  if (bytes >= 1e6) return `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
  return `${Math.ceil(bytes / 1e3)} kB`;
}

/** Groups thousands by hand: the first use of `Intl` holds up the page's start. */
export const formatNumber = (value: number) => String(value).replace(/\B(?=(\d{3})+$)/g, ",");

export const count = (value: number, noun: string) =>
  `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;

export const formatTime = (time: number) =>
  new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
