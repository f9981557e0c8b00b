import { useState } from "react";
import { Link } from "react-router";
import type { Trend, Trends } from "../../api/messages";
import type { Kind } from "../../api/types";
import { compact, count, duration, millis } from "../../lib/format";
import type { Tone } from "../../ui/Badge";

export const sum = (numbers: number[]) => numbers.reduce((total, n) => total + n, 0);

/** The lowest round number that is at least this one. */
function roundUp(value: number) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

interface ChartProps {
  title: string;
  figure: string;
  note: string;
  tone: Tone;
  trends: Trends;
  measure: keyof Trend;
  link: (kind: Kind) => string;
}

/** Activities, with workflows stacked on top of them. */
export function Chart({ title, figure, note, tone, trends, measure, link }: ChartProps) {
  const [pointed, setPointed] = useState<number>();
  const lower = trends.activities[measure];
  const upper = trends.workflows[measure];
  const totals = lower.map((value, n) => value + (upper[n] ?? 0));
  const top = roundUp(Math.max(4, ...totals));
  const timeOf = (n: number) =>
    new Date(millis(trends.beginsAt) + n * trends.bucketSeconds * 1000).toLocaleString(undefined, {
      weekday: trends.bucketSeconds > 1000 ? "short" : undefined,
      hour: "numeric",
      minute: "2-digit",
      second: trends.bucketSeconds < 60 ? "2-digit" : undefined,
    });
  const legend = (values: number[]) => {
    const overall = measure === "open" ? values.at(-1) : sum(values);
    return count((pointed === undefined ? overall : values[pointed]) ?? 0);
  };
  const isLevel = measure === "open";
  return (
    <section className={`card chart ${tone}`} aria-label={title}>
      <h2>{title}</h2>
      <p>
        <strong>{figure}</strong> <span className="muted">{note}</span>
      </p>
      <div className={isLevel ? "plot level" : "plot"}>
        <small>
          {compact(top)}
          {!isLevel && ` in ${duration(trends.bucketSeconds * 1000)}`}
        </small>
        <svg
          role="img"
          aria-label={`${title} over time`}
          viewBox={`0 0 ${totals.length} 1`}
          preserveAspectRatio="none"
          onPointerLeave={() => setPointed(undefined)}
        >
          <path className="upper" d={(isLevel ? area : bars)(totals, top)} />
          <path className="lower" d={(isLevel ? area : bars)(lower, top)} />
          {isLevel && <path className="line" d={line(totals, top)} />}
          {totals.map((_, n) => (
            <rect key={n} x={n} width={1} height={1} onPointerEnter={() => setPointed(n)} />
          ))}
        </svg>
      </div>
      <div className="axis">
        <small>{timeOf(0)}</small>
        <small className="ink">{pointed !== undefined && timeOf(pointed)}</small>
        <small>now</small>
      </div>
      <div className="legend">
        <Link to={link("activity")} title="Not counting the activities of workflows">
          <i className="lower" /> Activities <b>{legend(lower)}</b>
        </Link>
        <Link to={link("workflow")}>
          <i className="upper" /> Workflows <b>{legend(upper)}</b>
        </Link>
      </div>
    </section>
  );
}

// A bar is never so low that one failure among thousands cannot be seen.
const bars = (values: number[], top: number) =>
  values
    .map((value, n) => (value ? `M${n + 0.14} 1v-${Math.max(value / top, 0.02)}h.72V1z` : ""))
    .join("");

const line = (values: number[], top: number) =>
  `M0 ${1 - (values[0] ?? 0) / top}` +
  values.map((value, n) => `L${n + 1} ${1 - value / top}`).join("");

const area = (values: number[], top: number) => `${line(values, top)}V1H0z`;
