import { Workflow } from "lucide-react";
import { Link } from "react-router";
import { successorPath } from "../../lib/paths";
import { Status } from "../../ui/Badge";
import { Card } from "../../ui/Page";
import { Rows } from "../../ui/Rows";
import { Empty } from "../../ui/States";
import { Elapsed } from "../../ui/Time";
import type { Lane } from "./lanes";

export function Children({ lanes }: { lanes: Lane[] }) {
  return (
    <Card flush>
      {!lanes.length && <Empty icon={Workflow} title="It has started no child workflows" />}
      <Rows of={lanes}>
        {({ id, child, name, status, from, to }) => (
          <Link
            key={id}
            className="lane child row-link"
            to={successorPath(child?.workflowId ?? "", child?.runId)}
          >
            <span className="row">
              <Status status={status} />
            </span>
            <strong className="clip">{child?.workflowId}</strong>
            <span className="clip">{name}</span>
            <span className="number muted">
              <Elapsed from={from * 1000} to={to && to * 1000} />
            </span>
          </Link>
        )}
      </Rows>
    </Card>
  );
}
