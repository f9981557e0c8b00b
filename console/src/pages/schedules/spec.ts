// A schedule's times in words. The server has already turned cron strings into ranges.

import { capital, spanMillis } from "../../lib/format";
import { exactSpan } from "../../lib/quantities";

type Range = { start?: number; end?: number; step?: number };
type Field = "second" | "minute" | "hour" | "dayOfMonth" | "month" | "dayOfWeek" | "year";
type Calendar = Partial<Record<Field, Range[]>>;

export interface Spec {
  structuredCalendar?: Calendar[];
  excludeStructuredCalendar?: Calendar[];
  interval?: { interval: string; phase?: string }[];
  timezoneName?: string;
  jitter?: string;
  startTime?: string;
  endTime?: string;
}

const WEEKDAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");
const MONTHS = " Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const MOST_CLOCK_TIMES = 4;

function valuesIn(ranges: Range[] = []): number[] {
  const all = new Set<number>();
  for (const { start = 0, end = start, step = 1 } of ranges) {
    for (let value = start; value <= end; value += step) all.add(value);
  }
  return [...all].sort((a, b) => a - b);
}

/** Such as "1–5, 9". */
function listed(values: number[], names?: string[]): string {
  const name = (value: number) => names?.[value] ?? String(value);
  const firsts = values.filter((value) => !values.includes(value - 1));
  const lasts = values.filter((value) => !values.includes(value + 1));
  return firsts
    .map((first, n) => (first === lasts[n] ? name(first) : `${name(first)}–${name(lasts[n]!)}`))
    .join(", ");
}

function timeOfDay(hours: number[], minutes: number[], seconds: number[]): string {
  const isOnTheMinute = seconds.join() === "0";
  if (hours.length * minutes.length * seconds.length <= MOST_CLOCK_TIMES) {
    const clock = (...parts: number[]) =>
      parts
        .slice(0, isOnTheMinute ? 2 : 3)
        .map((part) => String(part).padStart(2, "0"))
        .join(":");
    const times = hours.flatMap((h) => minutes.flatMap((m) => seconds.map((s) => clock(h, m, s))));
    return `at ${times.join(", ")}`;
  }
  const some = (unit: string, values: number[], all: number) => {
    const step = all / values.length;
    if (step === 1) return `every ${unit}`;
    const isEven = values.length > 2 && values.every((value, n) => value === n * step);
    return isEven ? `every ${step} ${unit}s` : `${unit} ${listed(values)}`;
  };
  const parts = [some("minute", minutes, 60), some("hour", hours, 24)];
  if (!isOnTheMinute) parts.unshift(some("second", seconds, 60));
  // "Every 5 minutes" needs no "of every hour".
  while (/^every \w+$/.test(parts.at(-1)!) && parts.at(-2)?.startsWith("every")) parts.pop();
  return (parts[0]!.startsWith("every") ? "" : "at ") + parts.join(" of ");
}

function calendarText(calendar: Calendar): string {
  const of = (field: Field) => valuesIn(calendar[field]);
  const needed = ["second", "minute", "hour", "dayOfMonth", "month", "dayOfWeek"] as const;
  if (needed.some((field) => !of(field).length)) return "never";
  const time = timeOfDay(of("hour"), of("minute"), of("second"));
  const days = [
    of("dayOfWeek").length < 7 && `on ${listed(of("dayOfWeek"), WEEKDAYS)}`,
    of("dayOfMonth").length < 31 && `on day ${listed(of("dayOfMonth"))}`,
    of("month").length < 12
      ? `in ${listed(of("month"), MONTHS)}`
      : of("dayOfMonth").length < 31 && "of each month",
    of("year").length > 0 && `in ${listed(of("year"))}`,
  ].filter(Boolean);
  return [time, ...days].join(" ");
}

export function specText(spec: Spec = {}): string {
  const calendars = spec.structuredCalendar?.map(calendarText) ?? [];
  const excluded = spec.excludeStructuredCalendar?.map(calendarText) ?? [];
  const intervals = (spec.interval ?? []).map(({ interval, phase }) => {
    const offset = spanMillis(phase) ? `, offset by ${exactSpan(phase)}` : "";
    return `every ${exactSpan(interval)}${offset}`;
  });
  const text = [...intervals, ...calendars].join("; ") || "only when triggered";
  const except = excluded.length ? `, but not ${excluded.join("; ")}` : "";
  const zone = calendars.length || except ? ` (${spec.timezoneName ?? "UTC"})` : "";
  return capital(text + except + zone);
}
