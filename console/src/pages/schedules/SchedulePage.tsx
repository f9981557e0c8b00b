import { CirclePause, History } from "lucide-react";
import { Link, useNavigate } from "react-router";
import { useTemporal } from "../../api/queries";
import type { Kind } from "../../api/types";
import { capital, count, dateTime, enumWords, millis, spanMillis } from "../../lib/format";
import { useParams } from "../../lib/params";
import { executionPath, listPath, quoted } from "../../lib/paths";
import { exactSpan } from "../../lib/quantities";
import { Actions } from "../../ui/Actions";
import { Status } from "../../ui/Badge";
import { Values } from "../../ui/Code";
import { Card, Facts, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { scheduleActions } from "./actions";
import { ACTIVITY_MEMO, type Definition, editAction } from "./editing";
import { specText } from "./spec";
import { scheduleStatus, type Started, type Times } from "./status";

type Counter = "actionCount" | "overlapSkipped" | "missedCatchupWindow" | "bufferSize";

interface Description {
  schedule: Definition;
  info: Times & Partial<Record<Counter, string>> & { invalidScheduleError?: string };
}

export function SchedulePage() {
  const [{ id = "" }] = useParams();
  const query = useTemporal<Description>("DescribeSchedule", { scheduleId: id }, 1000);
  return <Loaded query={query}>{(found) => <Schedule id={id} {...found} />}</Loaded>;
}

const counted = (number = "0") => count(Number(number));
const ifAny = (number?: string) => number && counted(number);

function Schedule({ id, schedule, info }: Description & { id: string }) {
  const navigate = useNavigate();
  const { spec = {}, policies, state = {} } = schedule;
  const start = schedule.action.startWorkflow;
  const kind = ACTIVITY_MEMO in (start.memo?.fields ?? {}) ? "activity" : "workflow";
  const upcoming = (info.futureActionTimes ?? []).map((at) => [
    dateTime(millis(at)),
    <Time at={at} />,
  ]);
  return (
    <Page
      title={id}
      crumbs={[["Schedules", "/schedules"]]}
      badge={<Status status={scheduleStatus(info, state.paused)} />}
      subtitle={specText(spec)}
      actions={
        <Actions
          of={[editAction(id, schedule), ...scheduleActions(id, Boolean(state.paused), navigate)]}
        />
      }
    >
      {state.paused && (
        <Notice icon={CirclePause} tone="violet" title="Paused">
          {state.notes}
        </Notice>
      )}
      {info.invalidScheduleError && (
        <Notice tone="red" title="The latest start was refused">
          {capital(info.invalidScheduleError)}
        </Notice>
      )}
      <Facts
        across
        of={{
          [capital(kind)]: start.workflowType.name,
          Queue: start.taskQueue.name,
          "Runs started": counted(info.actionCount),
          "Runs left": state.limitedActions && counted(state.remainingActions),
          "Waiting to start": ifAny(info.bufferSize),
          "Skipped for overlap": ifAny(info.overlapSkipped),
          Missed: ifAny(info.missedCatchupWindow),
        }}
      />
      <div className="split">
        <div className="stack">
          <Card
            title="Recent runs"
            aside={
              <Link to={listPath(kind, `TemporalScheduledById = ${quoted(id)}`)}>All runs</Link>
            }
            flush
          >
            <Runs kind={kind} runs={info.recentActions} />
          </Card>
          <Card title="Input">
            <Values of={start.input} />
          </Card>
        </div>
        <div className="stack">
          <Card title="Next times" aside="In your time zone">
            {upcoming.length && !state.paused ? (
              <Facts of={Object.fromEntries(upcoming)} />
            ) : (
              <p className="muted">{state.paused ? "None while it is paused" : "None"}</p>
            )}
          </Card>
          <Card title="Policies">
            <Facts
              of={{
                "On overlap": enumWords(policies.overlapPolicy, "POLICY"),
                "Catches up for": exactSpan(policies.catchupWindow),
                "Pauses on failure": policies.pauseOnFailure ? "Yes" : "No",
                Jitter: spanMillis(spec.jitter) > 0 && exactSpan(spec.jitter),
                From: spec.startTime && dateTime(millis(spec.startTime)),
                Until: spec.endTime && dateTime(millis(spec.endTime)),
                Note: !state.paused && state.notes,
              }}
            />
          </Card>
        </div>
      </div>
    </Page>
  );
}

function Runs({ kind, runs }: { kind: Kind; runs?: Started[] }) {
  if (!runs) return <Empty icon={History} title="No runs yet" />;
  return (
    <Table minWidth={440} columns={[["Status", 140], ["Id"], ["Started", 100, "number"]]}>
      {runs.toReversed().map(({ startWorkflowResult: run, startWorkflowStatus, actualTime }) => (
        <tr key={run.runId}>
          <td>
            <Status status={enumWords(startWorkflowStatus, "STATUS")} />
          </td>
          <td className="clip">
            <Link className="row-link" to={executionPath(kind, run.workflowId, run.runId)}>
              {run.workflowId}
            </Link>
          </td>
          <td className="number muted">
            <Time at={actualTime} />
          </td>
        </tr>
      ))}
    </Table>
  );
}
