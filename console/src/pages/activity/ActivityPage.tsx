import { Link, useNavigate } from "react-router";
import type { ActivityInspection } from "../../api/messages";
import type { ActivityInfo } from "../../api/types";
import { usePerdure } from "../../api/queries";
import { valuesOf } from "../../api/types";
import { count, enumWords, plural, spanMillis } from "../../lib/format";
import { numberIn } from "../../lib/json";
import { useParams } from "../../lib/params";
import { activityPath, workflowPath } from "../../lib/paths";
import { exactSpan } from "../../lib/quantities";
import { Actions } from "../../ui/Actions";
import { Attributes } from "../../ui/Attributes";
import { Status } from "../../ui/Badge";
import { CopyButton, Values } from "../../ui/Code";
import { FailureView, headline } from "../../ui/Failure";
import { useFailureHandler } from "../../ui/FailureHandler";
import { Card, Facts, Page } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { Streams } from "../../ui/Streams";
import { Elapsed, Time } from "../../ui/Time";
import { WaitNotice } from "../../ui/WaitNotice";
import { activityActions } from "./actions";
import { Attempts } from "./Attempts";
import { TIMEOUTS } from "./options";

const WHY_NO_RETRY: Record<string, string> = {
  RETRY_STATE_NON_RETRYABLE_FAILURE: "This error is not retried",
  RETRY_STATE_MAXIMUM_ATTEMPTS_REACHED: "No attempts were left",
  RETRY_STATE_TIMEOUT: "No time was left for another attempt",
};

export function ActivityPage() {
  const [{ id = "", run: runId, workflow: workflowId }] = useParams();
  const query = usePerdure<ActivityInspection>("InspectActivity", { id, runId, workflowId }, 1000);
  return (
    <Loaded query={query}>
      {(activity) => <Activity key={activity.description.info.runId} {...activity} />}
    </Loaded>
  );
}

function statusOf(info: ActivityInfo): string {
  if (info.closeTime) return enumWords(info.status, "STATUS");
  const state = enumWords(info.runState, "STATE");
  return { Started: "Running", Scheduled: "Queued" }[state] ?? state;
}

function Activity(activity: ActivityInspection) {
  const navigate = useNavigate();
  const { description, workflow, wait, nextRunId } = activity;
  const attempts = activity.attempts.filter((attempt) => attempt.endedAt);
  const { info, input, outcome } = description;
  const status = statusOf(info);
  const handler = useFailureHandler(info.runId, status);
  const most = info.retryPolicy?.maximumAttempts;
  const parent = workflow && workflowPath(workflow.id, workflow.runId);
  const lastFailure = attempts.at(-1)?.failure;
  const text = {
    failing: lastFailure && headline(lastFailure),
    paused: "No attempt starts until it is unpaused or retried.",
  }[wait?.kind ?? ""];
  return (
    <Page
      title={info.activityType.name}
      crumbs={
        parent
          ? [
              ["Workflows", "/workflows"],
              [workflow.id, parent],
            ]
          : [["Activities", "/activities"]]
      }
      badge={<Status status={status} wait={status === "Queued" ? wait : null} />}
      subtitle={
        <>
          <code className="clip">{workflow ? `step ${info.activityId}` : info.activityId}</code>
          <CopyButton text={info.activityId} label="Copy the id" />
        </>
      }
      actions={<Actions of={activityActions(activity, status, navigate)} />}
    >
      {wait && (
        <WaitNotice
          wait={{ ...wait, text: text ?? wait.text }}
          aside={
            info.nextAttemptScheduleTime && (
              <div className="countdown" role="timer">
                <small className="muted">Next attempt</small>
                <Time at={info.nextAttemptScheduleTime} />
              </div>
            )
          }
        />
      )}
      <Facts
        across
        of={{
          Attempt: `${count(info.attempt)}${most ? ` of ${count(most)}` : ""}`,
          Queue: info.taskQueue,
          Workflow: parent && <Link to={parent}>{workflow.type}</Link>,
          Started: <Time at={info.scheduleTime} />,
          Duration: <Elapsed from={info.scheduleTime} to={info.closeTime} />,
          Deadline: !info.closeTime && info.expirationTime && <Time at={info.expirationTime} />,
          Worker: info.lastWorkerIdentity,
          "Failure handler": handler,
          "Next run": nextRunId && (
            <Link to={activityPath(info.activityId, nextRunId)}>{nextRunId.slice(0, 8)}</Link>
          ),
        }}
      />
      <div className="split">
        <div className="stack">
          {outcome?.failure ? (
            <Card title="Outcome" aside={WHY_NO_RETRY[outcome.retryState ?? ""]}>
              <FailureView failure={outcome.failure} />
            </Card>
          ) : (
            outcome && (
              <Card title="Result">
                <Values of={outcome.result} />
              </Card>
            )
          )}
          {activity.hasStreams &&
            (workflow ? (
              <Streams
                kind="workflow"
                id={workflow.id}
                runId={workflow.runId}
                step={info.activityId}
              />
            ) : (
              <Streams kind="activity" id={info.activityId} runId={info.runId} />
            ))}
          <Card title="Attempts" flush>
            <Attempts log={attempts} info={info} status={status} />
          </Card>
        </div>
        <div className="stack">
          <Progress info={info} />
          <Card title="Input">
            <Values of={input} names={description.inputNames} />
          </Card>
          <Options info={info} />
          <Attributes title="Search attributes" of={info.searchAttributes?.indexedFields} />
        </div>
      </div>
    </Page>
  );
}

function Progress({ info }: { info: ActivityInfo }) {
  if (!info.lastHeartbeatTime) return null;
  const { done, total } = Object(valuesOf(info.heartbeatDetails)[0]);
  const beats = plural(Number(info.totalHeartbeatCount ?? 0), "heartbeat");
  return (
    <Card
      title="Progress"
      aside={
        <span>
          {beats}, last <Time at={info.lastHeartbeatTime} />
        </span>
      }
    >
      <div className="stack tight">
        {numberIn(done) >= 0 && numberIn(total) > 0 && (
          <progress value={numberIn(done)} max={numberIn(total)} />
        )}
        <Values of={info.heartbeatDetails} otherwise="No details" />
      </div>
    </Card>
  );
}

function Options({ info }: { info: ActivityInfo }) {
  const retry = info.retryPolicy ?? {};
  const span = (text?: string) =>
    spanMillis(text) ? exactSpan(text) : <span className="muted">None</span>;
  return (
    <>
      <Card title="Timeouts">
        <Facts
          of={Object.fromEntries(TIMEOUTS.map(([name, label]) => [label, span(info[name])]))}
        />
      </Card>
      <Card title="Retries">
        <Facts
          of={{
            "Most attempts": retry.maximumAttempts ?? "No limit",
            "First wait": span(retry.initialInterval),
            Backoff: `× ${retry.backoffCoefficient}`,
            "Longest wait": span(retry.maximumInterval),
            "Never retried": retry.nonRetryableErrorTypes?.join(", "),
            Priority: info.priority?.priorityKey,
            "Fairness key": info.priority?.fairnessKey,
          }}
        />
      </Card>
    </>
  );
}
