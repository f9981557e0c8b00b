import { duration } from "../../lib/format";
import type { Retry } from "../model";
import { Amount, Duration, Names } from "./fields";

const SHOWN_ATTEMPTS = 8;

/** When each attempt begins, in seconds, if all fail at once. It follows `perdure.Retry`. */
function schedule(retry: Retry) {
  const { firstInterval = 1, backoff = 2, maxAttempts = 3, timeout = Infinity } = retry;
  const longest = retry.maxInterval ?? Math.max(firstInterval, 60);
  const starts = [0];
  while (starts.length < (maxAttempts ?? Infinity)) {
    const next = starts.at(-1)! + Math.min(firstInterval * backoff ** (starts.length - 1), longest);
    if (next >= timeout) return { starts, ending: "Then the retry timeout leaves no time." };
    if (starts.length === SHOWN_ATTEMPTS) {
      const limit = maxAttempts ? `up to ${maxAttempts} attempts` : "with no limit of attempts";
      return { starts, ending: `And so on, ${limit}, at most ${duration(longest * 1000)} apart.` };
    }
    starts.push(next);
  }
  return { starts, ending: "Then it gives up." };
}

interface RetryProps {
  retry: Retry;
  onChange: (retry: Retry, topic: string) => void;
}

export function RetryOptions({ retry, onChange }: RetryProps) {
  const bind = <K extends keyof Retry>(key: K) => ({
    field: `retry.${key}`,
    value: retry[key],
    onChange: (value: Retry[K]) => onChange({ ...retry, [key]: value }, key),
  });
  const { starts, ending } = schedule(retry);
  return (
    <>
      <div className="flow-pair">
        <Duration label="First Retry Interval" placeholder="1s" {...bind("firstInterval")} />
        <Duration label="Max Retry Interval" placeholder="1m" {...bind("maxInterval")} />
        <Amount label="Backoff Coefficient" placeholder="2" {...bind("backoff")} />
        <Amount
          whole
          label="Max Number of Attempts"
          field="retry.maxAttempts"
          placeholder="No limit"
          value={retry.maxAttempts === null ? undefined : (retry.maxAttempts ?? 3)}
          onChange={(most) => onChange({ ...retry, maxAttempts: most ?? null }, "maxAttempts")}
        />
        <Duration
          label="Retry Timeout"
          placeholder="None"
          hint="For all attempts"
          {...bind("timeout")}
        />
        <Names
          label="Errors Not to Retry"
          placeholder="None"
          hint="Such as KeyError, ValueError"
          {...bind("nonRetryable")}
        />
      </div>
      <figure className="flow-schedule" aria-label="Retry schedule">
        <ol>
          {starts.map((start, n) => (
            <li key={n}>
              <b>{n + 1}</b>
              {n ? `+${duration((start - starts[n - 1]!) * 1000)}` : "now"}
            </li>
          ))}
        </ol>
        <small className="muted">{ending}</small>
      </figure>
    </>
  );
}
