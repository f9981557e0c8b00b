import { Link } from "react-router";
import type { Executions } from "../api/messages";
import { usePerdure } from "../api/queries";
import { executionPath, quoted } from "../lib/paths";

/** A link to the handler that a run's failure started, if it started one. */
export function useFailureHandler(runId: string, status: string) {
  const hasFailed = ["Failed", "Timed out"].includes(status);
  const named = (field: string) =>
    hasFailed ? { filter: `${field} = ${quoted(`on-failure-${runId}`)}` } : null;
  const activity = usePerdure<Executions>("ListExecutions", named("ActivityId"), false).data;
  const workflow = usePerdure<Executions>("ListExecutions", named("WorkflowId"), false).data;
  const found = activity?.entries[0] ?? workflow?.entries[0];
  return found && <Link to={executionPath(found.kind, found.id)}>{found.type}</Link>;
}
