import { CalendarClock } from "lucide-react";
import { Link, useNavigate } from "react-router";
import type { Health } from "../../api/messages";
import { usePerdure, useTemporal } from "../../api/queries";
import { useParams } from "../../lib/params";
import { schedulePath } from "../../lib/paths";
import { Actions } from "../../ui/Actions";
import { Status } from "../../ui/Badge";
import { Card, Page } from "../../ui/Page";
import { Paging } from "../../ui/Paging";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { createAction } from "./editing";
import { type Spec, specText } from "./spec";
import { type Times, scheduleStatus } from "./status";

interface Entry {
  scheduleId: string;
  info: Times & { spec?: Spec; workflowType: { name: string }; paused?: boolean; notes?: string };
}

export function SchedulesPage() {
  const [{ page = "" }] = useParams();
  const list = useTemporal<{ schedules?: Entry[]; nextPageToken?: string }>("ListSchedules", {
    maximumPageSize: 50,
    nextPageToken: page,
  });
  const next = list.data?.nextPageToken;
  const queues = usePerdure<Health>("GetHealth", list.data ? {} : null, false).data?.queues ?? [];
  const navigate = useNavigate();
  return (
    <Page title="Schedules" actions={<Actions of={[createAction(queues, navigate)]} />}>
      <Card flush>
        <Loaded query={list}>
          {({ schedules }) =>
            schedules ? (
              <Table
                columns={[
                  ["Status", 120],
                  ["Id"],
                  ["Starts", "17%"],
                  ["When", "28%"],
                  ["Last run", 100, "number"],
                  ["Next run", 120, "number"],
                ]}
              >
                {schedules.map((entry) => (
                  <Row key={entry.scheduleId} {...entry} />
                ))}
              </Table>
            ) : (
              <Empty icon={CalendarClock} title={page ? "No more schedules" : "No schedules yet"}>
                <p>
                  A schedule starts an activity or a workflow at set times. Create one here, with{" "}
                  <code>client.schedule(...)</code>, or with any of Temporal's SDKs.
                </p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {(page || next) && <Paging next={next} />}
    </Page>
  );
}

function Row({ scheduleId, info }: Entry) {
  const when = specText(info.spec);
  const times = { last: info.recentActions?.at(-1)?.actualTime, next: info.futureActionTimes?.[0] };
  return (
    <tr>
      <td>
        <Status status={scheduleStatus(info, info.paused)} />
      </td>
      <td className="clip">
        <Link className="row-link" to={schedulePath(scheduleId)}>
          <strong>{scheduleId}</strong>
        </Link>
        {info.paused && <small className="reason clip muted">{info.notes}</small>}
      </td>
      <td className="clip">{info.workflowType.name}</td>
      <td className="clip muted" title={when}>
        {when}
      </td>
      <td className="number muted">{times.last ? <Time at={times.last} /> : "–"}</td>
      <td className="number">{times.next && !info.paused ? <Time at={times.next} /> : "–"}</td>
    </tr>
  );
}
