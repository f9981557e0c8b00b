import { Layers, Square } from "lucide-react";
import { identity, temporal } from "../../api/client";
import { useTemporal } from "../../api/queries";
import { count, enumWords } from "../../lib/format";
import { useParams } from "../../lib/params";
import { Actions } from "../../ui/Actions";
import { Status } from "../../ui/Badge";
import { Card, Page } from "../../ui/Page";
import { Paging } from "../../ui/Paging";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Time } from "../../ui/Time";

interface Batch {
  jobId: string;
  state: string;
  startTime: string;
  closeTime?: string;
  /** Temporal has no type for a resume. */
  operationType?: string;
  reason?: string;
  query?: string;
  totalOperationCount?: string;
  completeOperationCount?: string;
  failureOperationCount?: string;
}

export function BatchesPage() {
  const [{ page = "" }] = useParams();
  const list = useTemporal<{ operationInfo?: Batch[]; nextPageToken?: string }>(
    "ListBatchOperations",
    { pageSize: 20, nextPageToken: page },
  );
  const next = list.data?.nextPageToken;
  return (
    <Page title="Bulk actions">
      <Card flush>
        <Loaded query={list}>
          {({ operationInfo }) =>
            operationInfo ? (
              <Table
                columns={[
                  ["Status", 140],
                  ["Action"],
                  ["Progress", 240],
                  ["Started", 100, "number"],
                  ["", 110],
                ]}
              >
                {operationInfo.map((batch) => (
                  <Row key={batch.jobId + batch.state} listed={batch} />
                ))}
              </Table>
            ) : (
              <Empty icon={Layers} title="No bulk actions yet">
                <p>Filter a list of activities or workflows, then act on all that match.</p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {(page || next) && <Paging next={next} />}
    </Page>
  );
}

function Row({ listed }: { listed: Batch }) {
  const { jobId } = listed;
  const described = useTemporal<Batch>(
    "DescribeBatchOperation",
    { jobId },
    !listed.closeTime && 1000,
  );
  const batch = described.data ?? listed;
  const done = Number(batch.completeOperationCount ?? 0);
  const failed = Number(batch.failureOperationCount ?? 0);
  const total = Number(batch.totalOperationCount ?? 0);
  const passedOver = batch.closeTime ? total - done - failed : 0;
  const state = enumWords(batch.state, "STATE");
  async function stop() {
    await temporal("StopBatchOperation", { jobId, identity, reason: "Stopped in the console" });
    return "Stopped";
  }
  return (
    <tr>
      <td>
        {/* Temporal's API calls a batch that was stopped "failed". */}
        <Status status={state === "Failed" ? "Stopped" : state} />
      </td>
      <td className="clip">
        <strong>{enumWords(batch.operationType, "TYPE") || "Resume"}</strong>{" "}
        <span className="muted">{batch.reason}</span>
        <div className="clip mono muted" title={batch.query}>
          {batch.query}
        </div>
      </td>
      <td>
        <progress value={done + failed + passedOver} max={total || 1} />
        <small className="muted">
          {count(done)} of {count(total)} done{failed > 0 && `, ${count(failed)} failed`}
          {passedOver > 0 && `, ${count(passedOver)} passed over`}
        </small>
      </td>
      <td className="number muted">
        <Time at={batch.startTime} />
      </td>
      <td>
        <Actions of={[!batch.closeTime && { label: "Stop", icon: Square, run: stop }]} />
      </td>
    </tr>
  );
}
