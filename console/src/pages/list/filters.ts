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
  workflow: { All: [], Open: ["Running"], ...CLOSED, Continued: ["ContinuedAsNew"] },
};

export const countOf = ({ byStatus }: Counts, statuses: string[] = []) =>
  Object.entries(byStatus)
    .filter(([status]) => !statuses.length || statuses.includes(status))
    .reduce((total, [, runs]) => total + runs, 0);

/** Text that is no filter, since it is a single word without an operator, is taken for an id. */
export function typedFilter(kind: Kind, typed: string): string {
  const field = kind === "activity" ? "ActivityId" : "WorkflowId";
  return /^[^\s=<>]+$/.test(typed) ? `${field} = ${quoted(typed)}` : typed;
}

export function withStatuses(filter: string, statuses: string[] = []): string {
  if (!statuses.length) return filter;
  const byStatus = `ExecutionStatus IN (${statuses.map(quoted).join(", ")})`;
  return filter ? `(${filter}) AND ${byStatus}` : byStatus;
}
