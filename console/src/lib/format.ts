/** Microseconds in Perdure's messages, and RFC 3339 text in Temporal's. */
export type Moment = number | string;

export const millis = (moment: Moment) =>
  typeof moment === "number" ? moment / 1000 : Date.parse(moment);

/** One of Temporal's durations, such as "1.5s", in milliseconds. */
export const spanMillis = (span?: string) => parseFloat(span ?? "0") * 1000;

const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

export function duration(ms: number): string {
  if (ms < 1) return ms > 0 ? "<1ms" : "0s";
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 9950) return `${+(ms / 1000).toFixed(1)}s`;
  let left = Math.round(ms / 1000) * 1000;
  const parts = [];
  for (const [unit, size] of Object.entries(UNITS)) {
    if (left >= size || parts.length) parts.push(left >= size ? `${~~(left / size)}${unit}` : "");
    left %= size;
  }
  return parts.slice(0, 2).join(" ").trim();
}

export const count = (number: number) => number.toLocaleString("en-US");

export const compact = (number: number) =>
  number.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 1 });

export function bytes(size: number): string {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${+(size / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const plural = (number: number, one: string, many = one.replace(/y$/, "ie") + "s") =>
  `${count(number)} ${number === 1 ? one : many}`;

export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** "TimedOut" and "TIMED_OUT" both become "Timed out". */
export const words = (name: string) =>
  capital(name.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ").toLowerCase());

/** "EVENT_TYPE_TIMER_FIRED" without "TYPE" and what precedes it: "Timer fired". */
export const enumWords = (name: string | undefined, after: string) =>
  words(name?.slice(name.indexOf(`${after}_`) + after.length + 1) ?? "");

/** With the zone, since one time of day comes twice when clocks go back. */
export const dateTime = (ms: number) =>
  new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

export const timeOfDay = (ms: number) => new Date(ms).toLocaleTimeString();
