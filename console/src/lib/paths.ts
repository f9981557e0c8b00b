// Addresses within a namespace. Ids go in the query, where even ".." stays what it is.

import type { Kind } from "../api/types";

function withQuery(path: string, values: Record<string, string | undefined>): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) if (value) query.set(name, value);
  return query.size ? `${path}?${query}` : path;
}

/** For a workflow's activity, `run` is the workflow's. */
export const activityPath = (id: string, run?: string, workflow?: string) =>
  withQuery("/activity", { id, run, workflow });

export const workflowPath = (id: string, run?: string) => withQuery("/workflow", { id, run });

/** To a run or, if it has been reset or resumed, to the run that took its place. */
export const successorPath = (id: string, run?: string) =>
  withQuery("/workflow", { id, run, follow: "1" });

export const schedulePath = (id: string) => withQuery("/schedule", { id });

export const executionPath = (kind: Kind, id: string, run?: string) =>
  (kind === "activity" ? activityPath : workflowPath)(id, run);

export const listPath = (kind: Kind, filter?: string, status?: string) =>
  withQuery(kind === "activity" ? "/activities" : "/workflows", { status, filter });

export const quoted = (text: string) => `'${text.replace(/['\\]/g, "\\$&")}'`;

export const typeFilter = (kind: Kind, type: string) =>
  `${kind === "activity" ? "Activity" : "Workflow"}Type = ${quoted(type)}`;
