// Numbers and durations as people type them. Text that could mean two things is refused.

const DECIMAL = String.raw`(?:\d+\.?\d*|\.\d+)`;
const NUMBER = new RegExp(`^[+-]?${DECIMAL}(?:e[+-]?\\d+)?$`, "i");
const NO_COMMAS = "Leave out the comma: write 1.5 or 1500.";

export interface Bounds {
  least?: number;
  most?: number;
  whole?: boolean;
}

/** Throws an error that says what to type. Empty text is an error too. */
export function parseNumber(text: string, { least, most, whole }: Bounds = {}): number {
  if (/\d,\d/.test(text)) throw new Error(NO_COMMAS);
  const value = NUMBER.test(text.trim()) ? Number(text) : NaN;
  if (Number.isNaN(value) || (whole && !Number.isInteger(value))) {
    throw new Error(whole ? "Give a whole number, such as 3." : "Give a number, such as 1.5.");
  }
  if (least !== undefined && value < least) throw new Error(`Give ${least} or more.`);
  if (most !== undefined && value > most) throw new Error(`Give ${most} or less.`);
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error("That number is too large.");
  return value;
}

/** Largest first, with lengths in microseconds, which is what the server keeps. */
const UNITS: [symbol: string, length: number, spellings: RegExp][] = [
  ["d", 86_400e6, /^(d|days?)$/i],
  ["h", 3600e6, /^(h|hrs?|hours?)$/i],
  ["m", 60e6, /^(m|[Mm]in(ute)?s?)$/], // "M" may mean months
  ["s", 1e6, /^(s|sec(ond)?s?)$/i],
  ["ms", 1e3, /^(ms|milliseconds?)$/i],
];
const LONGEST = 100 * 365 * 86_400e6; // the server's LONGEST_SPAN
const PART = new RegExp(`\\s*(${DECIMAL})\\s*([a-z]+)`, "giy");

/** From "90", "1h 30m" or "2 minutes" to seconds. Throws an error that says what to type. */
export function parseDuration(text: string): number {
  if (/\d,\d/.test(text)) throw new Error(NO_COMMAS);
  const unclear = new Error("Give a duration, such as 250ms, 30s, 5m, 1h 30m or 2d.");
  const typed = /^[\d.]+$/.test(text.trim()) ? `${text.trim()}s` : text.trim();
  let [total, lastUnit] = [0, -1];
  const rest = typed.replace(PART, (_, amount: string, spelling: string) => {
    const unit = UNITS.findIndex(([, , spellings]) => spellings.test(spelling));
    if (unit <= lastUnit) throw unclear; // unknown, repeated or out of order
    lastUnit = unit;
    total += Number(amount) * UNITS[unit]![1];
    return "";
  });
  if (rest || !typed) throw unclear;
  if (total > LONGEST) throw new Error("Give 100 years or less.");
  if (total > 0 && total < 0.5) throw new Error("Give a microsecond or more.");
  return Math.round(total) / 1e6;
}

/** Seconds as text that `parseDuration` reads back unchanged, such as "1h 30m 15.5s". */
export function exactDuration(seconds: number): string {
  let left = Math.round(seconds * 1e6);
  if (left > 0 && left < 1e6) return `${left / 1e3}ms`;
  const parts = [];
  for (const [symbol, length] of UNITS.slice(0, -1)) {
    const amount = symbol === "s" ? left / length : Math.floor(left / length);
    if (amount) parts.push(`${amount}${symbol}`);
    left %= length;
  }
  return parts.join(" ") || "0s";
}

/** One of Temporal's durations, such as "90s", as "1m 30s". */
export const exactSpan = (span?: string) => exactDuration(parseFloat(span ?? "0"));
