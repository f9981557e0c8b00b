import { useNow } from "../lib/clock";
import { dateTime, duration, millis, type Moment } from "../lib/format";

/** "5m ago" or "in 12s", with the date as its tooltip. */
export function Time({ at }: { at: Moment }) {
  const ms = millis(at);
  const ahead = Math.ceil((ms - useNow()) / 1000) * 1000;
  const span = duration(Math.abs(ahead));
  return (
    <time dateTime={new Date(ms).toISOString()} title={dateTime(ms)}>
      {ahead > 0 ? `in ${span}` : ahead < 0 ? `${span.split(" ")[0]} ago` : "now"}
    </time>
  );
}

/** Without an end, it counts up. */
export function Elapsed({ from, to }: { from: Moment; to?: Moment }) {
  const now = useNow(!to);
  const ms = (to ? millis(to) : now) - millis(from);
  return duration(to ? ms : Math.floor(ms / 1000) * 1000);
}
