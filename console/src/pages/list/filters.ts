import type { Kind } from "../../api/types";
import { quoted } from "../../lib/paths";

export interface Counts {
  byStatus: Record<string, number>;
}

const CLOSED = {
  Completed: ["Completed"],
  Failed: ["Failed", "TimedOut"],
  Canceled: ["Canceled"],
  Terminated: ["Terminated"],
};

/** The statuses under each tab. None stands for all. */
export const TABS: Record<Kind, Record<string, string[]>> = {
  activity: { All: [], Open: ["Running", "Paused"], Paused: ["Paused"], ...CLOSED },
  workflow: {
    All: [],
    Open: ["Running", "Paused"],
    Paused: ["Paused"],
    ...CLOSED,
    Continued: ["ContinuedAsNew"],
  },
};

export const countOf = ({ byStatus }: Counts, statuses: string[] = []) =>
  Object.entries(byStatus)
    .filter(([status]) => !statuses.length || statuses.includes(status))
    .reduce((total, [, runs]) => total + runs, 0);

const QUOTED = String.raw`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`;
const FIELD = "`[^`]+`|\\w+";
const COMPARISON = new RegExp(
  String.raw`^(?:[\s(]|NOT\b)*(?:${FIELD})(?:\s*(?:[=<>]|!=)|\s+(?:NOT\s+)?(?:IN\s*\(|STARTS_WITH\b|BETWEEN\s+['"\d-]|IS\s+(?:NOT\s+)?NULL\b))`,
  "i",
);
const CLAUSE = new RegExp(
  String.raw`${QUOTED}|(${FIELD})\s*(?:[=<>!]+|(?:NOT\s+)?(?:BETWEEN\s*(?:${QUOTED})\s*AND|IN\s*\((?:\s*(?:${QUOTED})\s*,)*))\s*(?:${QUOTED})`,
  "gi",
);
const WITHOUT_ZONE = /(['"])(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?\1/g;
const TIME_FIELDS = ["StartTime", "ExecutionTime", "CloseTime", "TemporalScheduledStartTime"];

/** The server takes a time with no zone for UTC, but the page shows times in the viewer's. */
function inViewersZone(filter: string, customTimes: string[]): string {
  const zoned = (literal: string, _: string, day: string, time = "00:00") => {
    const moment = new Date(`${day}T${time}`);
    return Number.isNaN(+moment) ? literal : quoted(moment.toISOString());
  };
  return filter.replace(CLAUSE, (clause, field = "") =>
    [...TIME_FIELDS, ...customTimes].includes(field.replaceAll("`", ""))
      ? clause.replace(WITHOUT_ZONE, zoned)
      : clause,
  );
}

/** Text that does not begin as a filter does is taken for an id. */
export function typedFilter(kind: Kind, typed: string, customTimes: string[]): string {
  if (!typed || COMPARISON.test(typed)) return inViewersZone(typed, customTimes);
  return `${kind === "activity" ? "ActivityId" : "WorkflowId"} = ${quoted(typed)}`;
}

function closesWhatItNeverOpened(filter: string): boolean {
  let depth = 0;
  const bare = filter.replace(new RegExp(`${QUOTED}|\`[^\`]*\``, "gs"), "");
  return [...bare].some((one) => (depth += Number(one === "(") - Number(one === ")")) < 0);
}

export function withStatuses(filter: string, statuses: string[] = []): string {
  // In brackets, `a) OR (b` would get around the statuses. By itself, the server refuses it.
  if (!statuses.length || closesWhatItNeverOpened(filter)) return filter;
  const byStatus = `ExecutionStatus IN (${statuses.map(quoted).join(", ")})`;
  return filter ? `(${filter}) AND ${byStatus}` : byStatus;
}
