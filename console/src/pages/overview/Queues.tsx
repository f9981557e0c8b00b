import { Server } from "lucide-react";
import { Link } from "react-router";
import { namespace } from "../../api/client";
import type { QueueHealth } from "../../api/messages";
import { useAccess } from "../../api/queries";
import { count, plural } from "../../lib/format";
import { listPath, quoted } from "../../lib/paths";
import { Badge } from "../../ui/Badge";
import { Code } from "../../ui/Code";
import { Empty } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Elapsed } from "../../ui/Time";

const shellWord = (text: string) =>
  /^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
const inNamespace = namespace === "default" ? "" : ` --namespace ${shellWord(namespace)}`;

export function Queues({ queues }: { queues: QueueHealth[] }) {
  const url = useAccess().data?.workerUrl ?? "";
  if (!queues.length) {
    return (
      <Empty icon={Server} title="No worker has connected yet">
        <p>Start one on the same database, with the module that defines your functions.</p>
        <Code text={`perdure worker app.jobs --db ${shellWord(url)}${inNamespace}`} />
      </Empty>
    );
  }
  return (
    <Table
      minWidth={640}
      columns={[
        ["Queue", "22%"],
        ["Runs", 110],
        ["Workers"],
        ["Rate limit", 110, "number"],
        ["Waiting", 110, "number"],
        ["Longest wait", 120, "number"],
      ]}
    >
      {queues.map(({ name, kind, workers, names, waiting, oldestAt, rate }) => (
        <tr key={kind + name}>
          <td className="clip">
            <Link className="row-link" to={listPath(kind, `TaskQueue = ${quoted(name)}`, "Open")}>
              <strong>{name}</strong>
            </Link>
          </td>
          <td className="muted">
            <span title={names.join("\n")}>{kind === "activity" ? "Activities" : "Workflows"}</span>
          </td>
          <td>
            <div className="row">
              <Badge tone={workers.length ? "green" : "amber"}>
                {workers.length ? plural(workers.length, "worker") : "No worker"}
              </Badge>
              <span className="clip muted mono" title={workers.join("\n")}>
                {workers.join(", ")}
              </span>
            </div>
          </td>
          <td className="number muted">{rate === null ? "–" : `${count(rate)}/s`}</td>
          <td className={waiting ? "number" : "number muted"}>{count(waiting)}</td>
          <td className="number muted">{waiting ? <Elapsed from={oldestAt} /> : "–"}</td>
        </tr>
      ))}
    </Table>
  );
}
