import { Link } from "react-router";
import type { Execution } from "../../api/messages";
import { capital } from "../../lib/format";
import { activityPath, executionPath, quoted, typeFilter } from "../../lib/paths";
import { Status } from "../../ui/Badge";
import { Table } from "../../ui/Table";
import { Elapsed, Time } from "../../ui/Time";

export type OnFilter = (text: string) => void;

export function Executions({ entries, onFilter }: { entries: Execution[]; onFilter: OnFilter }) {
  const narrow = (text: string, filter: string) => (
    <button className="narrow clip" title={`Show only ${text}`} onClick={() => onFilter(filter)}>
      {text}
    </button>
  );
  return (
    <Table
      columns={[
        ["Status", 156],
        ["Id"],
        ["Type", "19%"],
        ["Queue", "12%"],
        ["Started", 100, "number"],
        ["Duration", 100, "number"],
      ]}
    >
      {entries.map(
        ({ kind, id, runId, type, queue, status, wait, createdAt, closedAt, workflow }) => (
          <tr key={runId}>
            <td>
              <Status status={status} wait={wait} />
            </td>
            <td className="clip">
              <Link
                className="row-link"
                to={
                  workflow
                    ? activityPath(id, workflow.runId, workflow.id)
                    : executionPath(kind, id, runId)
                }
              >
                <strong>{workflow ? `${workflow.id} › step ${id}` : id}</strong>
              </Link>
              {wait && wait.text !== "it is paused" && (
                <small className="reason clip muted">{capital(wait.text)}</small>
              )}
            </td>
            <td>{narrow(type, typeFilter(kind, type))}</td>
            <td className="muted">{narrow(queue, `TaskQueue = ${quoted(queue)}`)}</td>
            <td className="number muted">
              <Time at={createdAt} />
            </td>
            <td className="number muted">
              <Elapsed from={createdAt} to={closedAt} />
            </td>
          </tr>
        ),
      )}
    </Table>
  );
}
