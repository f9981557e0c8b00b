import { Cpu } from "lucide-react";
import { Link } from "react-router";
import type { WorkerInfo, Workers } from "../../api/messages";
import { usePerdure } from "../../api/queries";
import { count } from "../../lib/format";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Time } from "../../ui/Time";

export function WorkersPage() {
  return (
    <Page title="Workers">
      <Card flush>
        <Loaded query={usePerdure<Workers>("GetWorkers")}>
          {({ entries }) =>
            entries.length ? (
              <Table
                columns={[
                  ["Worker", "22%"],
                  ["Build", "15%"],
                  ["Queue", "13%"],
                  ["Runs"],
                  ["Slots in use", 170, "number"],
                  ["Last seen", 120],
                ]}
              >
                {entries.map((worker) => (
                  <WorkerRows key={worker.key} worker={worker} />
                ))}
              </Table>
            ) : (
              <Empty icon={Cpu} title="No worker is alive">
                <p>
                  Start one with <code>perdure worker MODULE</code>.
                </p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}

const WorkerRows = ({ worker }: { worker: WorkerInfo }) =>
  worker.queues.map(({ name, activities, workflows, usedSlots, slots }, index) => {
    const names = [...workflows, ...activities].join(", ");
    return (
      <tr key={name} className={index ? "subrow" : undefined}>
        <td className="clip" title={worker.identity}>
          {!index && <strong>{worker.identity}</strong>}
        </td>
        <td className="clip mono" title={worker.build}>
          {!index && <Link to="/builds">{worker.build}</Link>}
        </td>
        <td className="clip" title={name}>
          {name}
        </td>
        <td className="clip" title={names}>
          {names || <span className="muted">{worker.sdk}</span>}
        </td>
        <td className="number">
          {slots > 0 && (
            <div className="row end">
              <progress aria-label="Slots in use" value={usedSlots} max={slots} />
              {count(usedSlots)} of {count(slots)}
            </div>
          )}
        </td>
        <td>{!index && <Time at={worker.seenAt} />}</td>
      </tr>
    );
  });
