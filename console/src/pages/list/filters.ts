import type { Kind } from "../../api/types";
import { quoted } from "../../lib/paths";

const is = (status: string) => `ExecutionStatus = '${status}'`;
const CLOSED = {
  Completed: is("Completed"),
  Failed: "ExecutionStatus IN ('Failed', 'TimedOut')",
  Canceled: is("Canceled"),
  Terminated: is("Terminated"),
};

export const STATUSES: Record<Kind, Record<string, string>> = {
  activity: {
    All: "",
    Open: "ExecutionStatus IN ('Running', 'Paused')",
    Paused: is("Paused"),
    ...CLOSED,
  },
  workflow: { All: "", Open: is("Running"), ...CLOSED, Continued: is("ContinuedAsNew") },
};

/** Text that is no filter, since it is a single word without an operator, is taken for an id. */
export function fullFilter(kind: Kind, status: string, typed: string): string {
  const field = kind === "activity" ? "ActivityId" : "WorkflowId";
  const text = /^[^\s=<>]+$/.test(typed) ? `${field} = ${quoted(typed)}` : typed;
  const byStatus = STATUSES[kind][status];
  return byStatus && text ? `(${text}) AND ${byStatus}` : byStatus || text;
}
