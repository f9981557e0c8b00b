import { Link } from "react-router";
import { homeOf } from "../../api/client";
import { activityPath, successorPath } from "../../lib/paths";
import { Status } from "../../ui/Badge";
import { Values } from "../../ui/Code";
import { FailureView } from "../../ui/Failure";
import type { EventLink, Run } from "./history";
import type { Lane } from "./lanes";

function addressOf({ workflowEvent: run, activity }: EventLink) {
  if (run) return homeOf(run.namespace) + successorPath(run.workflowId, run.runId);
  return activity && homeOf(activity.namespace) + activityPath(activity.activityId, activity.runId);
}

export function LaneDetail({ lane, run, onZoom }: { lane: Lane; run: Run; onZoom: () => void }) {
  const { activityId, child, error, input, result } = lane;
  const page = activityId
    ? activityPath(activityId, run.runId, run.workflowId)
    : child && successorPath(child.workflowId, child.runId);
  const failure = lane.failure ?? (error && !lane.to ? { message: error } : undefined);
  return (
    <>
      <div className="row">
        <Status status={lane.status} />
        <span className="grow" />
        {lane.to !== lane.from && (
          <button className="button" onClick={onZoom}>
            Zoom in
          </button>
        )}
        {page && (
          <Link className="button" to={page}>
            {activityId ? "Open step" : "Open child"}
          </Link>
        )}
        {lane.handler && (
          <a className="button" href={addressOf(lane.handler)}>
            Open handler
          </a>
        )}
      </div>
      {failure && <FailureView failure={failure} />}
      {result && <small className="muted">Result</small>}
      {result && <Values of={result} />}
      {input && <small className="muted">Input</small>}
      {input && <Values of={input} names={lane.inputNames} />}
    </>
  );
}
