import {
  Bookmark,
  Cable,
  Hourglass,
  OctagonX,
  PenLine,
  Radio,
  Timer,
  Workflow,
  Zap,
} from "lucide-react";
import { useState } from "react";
import { useNow } from "../../lib/clock";
import { count, duration, plural } from "../../lib/format";
import { parseDuration } from "../../lib/quantities";
import { toneOf } from "../../ui/Badge";
import { Inspector } from "../../ui/Inspector";
import { Card } from "../../ui/Page";
import { Rows } from "../../ui/Rows";
import { Empty } from "../../ui/States";
import type { Run } from "./history";
import { LaneDetail } from "./LaneDetail";
import type { Lane } from "./lanes";

const ICONS = {
  activity: Zap,
  timer: Timer,
  child: Workflow,
  operation: Cable,
  signal: Radio,
  update: PenLine,
  marker: Bookmark,
  trouble: OctagonX,
};
const TICKS = [1, 1000, 60_000, 3_600_000, 86_400_000].flatMap((unit) =>
  (unit === 1 ? [1, 5, 20, 50, 100, 250, 500] : [1, 2, 5, 10, 20]).map((size) => size * unit),
);

/** Text, or a bound on the duration such as "> 5s". */
function matcher(search: string, took: (lane: Lane) => number): (lane: Lane) => boolean {
  const [, sign, bound = ""] = /^\s*([<>])(.*)/.exec(search) ?? [];
  if (!sign) {
    return ({ name, summary, status, error, child }) =>
      [name, summary, status, error, child?.workflowId]
        .join(" ")
        .toLowerCase()
        .includes(search.toLowerCase());
  }
  try {
    const ms = parseDuration(bound) * 1000;
    return (lane) => (sign === ">" ? took(lane) > ms : took(lane) < ms);
  } catch {
    return () => false;
  }
}

interface TimelineProps {
  lanes: Lane[];
  run: Run;
  from: number;
  to?: number;
}

export function Timeline({ lanes, run, from: runFrom, to: runTo }: TimelineProps) {
  const now = useNow(!runTo);
  const [search, setSearch] = useState("");
  const [onlyTroubled, setOnlyTroubled] = useState(false);
  const [isLongestFirst, setLongestFirst] = useState(false);
  const [chosenId, setChosenId] = useState<number>();
  const [zoom, setZoom] = useState<[number, number]>();
  if (!lanes.length) {
    return (
      <Card flush>
        <Empty icon={Hourglass} title={runTo ? "It took no steps" : "No steps yet"}>
          <p>Activities, timers, children and messages appear here as they happen.</p>
        </Empty>
      </Card>
    );
  }
  const took = (lane: Lane) => (lane.to ?? now) - lane.from;
  const isWanted = matcher(search, took);
  const shown = lanes.filter((lane) => isWanted(lane) && (lane.error || !onlyTroubled));
  if (isLongestFirst) shown.sort((a, b) => took(b) - took(a));
  const chosen = lanes.find((lane) => lane.id === chosenId);
  const [from, to] = zoom ?? [runFrom, runTo ?? now];
  const length = Math.max(to - from, 1);
  const percent = (at = now) => Math.min(Math.max((100 * (at - from)) / length, 0), 100);
  const place = (start: number, end?: number) => ({
    left: `${percent(start)}%`,
    width: `${percent(end) - percent(start)}%`,
    display: start > to || (end ?? now) < from ? "none" : undefined,
  });
  const tick = TICKS.find((size) => length / size <= 7) ?? length / 4;
  const ticks = Array.from({ length: Math.ceil((0.96 * length) / tick) }, (_, n) => n * tick);
  return (
    <div className="inspected">
      <Card flush>
        <div className="toolbar row wrap">
          <input
            aria-label="Find a step"
            placeholder="Find a step, or > 5s"
            value={search}
            onChange={(event) => setSearch(event.target.value)}
          />
          <label className="check muted">
            <input
              type="checkbox"
              checked={onlyTroubled}
              onChange={(event) => setOnlyTroubled(event.target.checked)}
            />
            Only with errors
          </label>
          <label className="check muted">
            <input
              type="checkbox"
              checked={isLongestFirst}
              onChange={(event) => setLongestFirst(event.target.checked)}
            />
            Longest first
          </label>
          <span className="grow number muted">{plural(shown.length, "step")}</span>
          {zoom && (
            <button className="button" onClick={() => setZoom(undefined)}>
              Zoom out
            </button>
          )}
        </div>
        <div className="lane ruler">
          <span>Step</span>
          <span className="track">
            {ticks.map((offset) => (
              <small key={offset} style={{ left: `${percent(from + offset)}%` }}>
                {duration(offset)}
              </small>
            ))}
          </span>
          <span className="number">Duration</span>
        </div>
        <Rows of={shown}>
          {(lane) => {
            const Icon = ICONS[lane.kind];
            const tone = toneOf(lane.status);
            return (
              <button
                key={lane.id}
                className="lane row-link"
                aria-pressed={lane === chosen}
                onClick={() => setChosenId(lane === chosen ? undefined : lane.id)}
              >
                <span className="row">
                  <Icon
                    className={`ink ${tone}`}
                    role="img"
                    aria-label={`${lane.kind}: ${lane.status}`}
                  />
                  <span className="clip" title={lane.summary}>
                    {lane.name}{" "}
                    <span className="muted">
                      {["Dropped", "Unread"].includes(lane.status)
                        ? lane.status.toLowerCase()
                        : lane.summary}
                    </span>
                  </span>
                  {lane.attempt > 1 && (
                    <small className="tries amber" title={lane.error}>
                      ×{count(lane.attempt)}
                    </small>
                  )}
                </span>
                <span className="track" style={{ backgroundSize: `${(100 * tick) / length}%` }}>
                  <i
                    className={lane.to === lane.from ? `instant ${tone}` : "waiting"}
                    style={place(lane.from, lane.to)}
                  />
                  {lane.segments.map((segment, n) => (
                    <i
                      key={n}
                      className={`segment ${segment.tone}`}
                      style={place(segment.from, segment.to)}
                      title={`${segment.label}, ${duration((segment.to ?? now) - segment.from)}`}
                    />
                  ))}
                </span>
                <span className="number muted">
                  {lane.to !== lane.from && duration((lane.to ?? now) - lane.from)}
                </span>
              </button>
            );
          }}
        </Rows>
      </Card>
      {chosen && (
        <Inspector title={chosen.name} onClose={() => setChosenId(undefined)}>
          <LaneDetail
            lane={chosen}
            run={run}
            onZoom={() => setZoom([chosen.from, chosen.to ?? now])}
          />
        </Inspector>
      )}
    </div>
  );
}
