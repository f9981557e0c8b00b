import { Link } from "react-router";
import type { MapProgress } from "../../api/messages";
import { count } from "../../lib/format";
import { activityPath, successorPath } from "../../lib/paths";
import { Card } from "../../ui/Page";
import { Table } from "../../ui/Table";
import type { Run } from "./history";

export function Maps({ maps, run }: { maps: MapProgress[]; run: Run }) {
  return (
    <Card title="Maps" flush>
      <Table
        minWidth={640}
        columns={[["Each item runs", "22%"], ["Progress", 260], ["Failed items"]]}
      >
        {maps.map(({ number, name, total, done, failed, failures }) => (
          <tr key={number}>
            <td className="clip">
              <strong>{name}</strong>
            </td>
            <td>
              <progress aria-label={name} value={done} max={total || 1} />
              <small className="muted">
                {count(done - failed)} of {count(total)} done
                {failed > 0 && `, ${count(failed)} failed`}
              </small>
            </td>
            <td>
              <div className="row wrap">
                {failures.map(([place, kind, id]) =>
                  kind ? (
                    <Link
                      key={place}
                      to={
                        kind === "activity"
                          ? activityPath(id, run.runId, run.workflowId)
                          : successorPath(id)
                      }
                    >
                      [{place}]
                    </Link>
                  ) : (
                    <span key={place}>[{place}]</span>
                  ),
                )}
                {failed > failures.length && (
                  <span className="muted">and {count(failed - failures.length)} more</span>
                )}
              </div>
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}
