import { useMemo } from "react";
import { Link, Navigate, useNavigate } from "react-router";
import type { WorkflowInspection } from "../../api/messages";
import { usePerdure, useTemporal } from "../../api/queries";
import { count, enumWords, millis } from "../../lib/format";
import { useParams } from "../../lib/params";
import { activityPath, successorPath, workflowPath } from "../../lib/paths";
import { Actions } from "../../ui/Actions";
import { Attributes } from "../../ui/Attributes";
import { Status } from "../../ui/Badge";
import { CopyButton, Values } from "../../ui/Code";
import { FailureView } from "../../ui/Failure";
import { useFailureHandler } from "../../ui/FailureHandler";
import { Card, Facts, Page, Tabs } from "../../ui/Page";
import { Loaded, Notice } from "../../ui/States";
import { Streams } from "../../ui/Streams";
import { Elapsed, Time } from "../../ui/Time";
import { WaitNotice } from "../../ui/WaitNotice";
import { runAgainAction } from "../list/start";
import { pauseAction, workflowActions } from "./actions";
import { Children } from "./Children";
import { Events } from "./Events";
import { type Run, useHistory } from "./history";
import { lanesOf, type PendingOperation } from "./lanes";
import { Maps } from "./Maps";
import { Notices } from "./Notices";
import { raiseLimitAction, RESUMABLE, resumeAction } from "./resume";
import { Timeline } from "./Timeline";

interface Description {
  workflowExecutionInfo: {
    execution: Run;
    parentExecution?: Run;
    type: { name: string };
    status: string;
    taskQueue: string;
    startTime: string;
    closeTime?: string;
    historyLength: string;
    memo?: { fields?: Record<string, unknown> };
    searchAttributes?: { indexedFields?: Record<string, unknown> };
  };
  workflowExtendedInfo?: { cancelRequested?: boolean; resetRunId?: string };
  pendingNexusOperations?: PendingOperation[];
}

export function WorkflowPage() {
  const [{ id: workflowId = "", run: runId, follow }] = useParams();
  const query = useTemporal<Description>(
    "DescribeWorkflowExecution",
    { execution: { workflowId, runId } },
    1000,
  );
  const successor = follow && query.data?.workflowExtendedInfo?.resetRunId;
  if (successor) return <Navigate replace to={successorPath(workflowId, successor)} />;
  return (
    <Loaded query={query}>
      {(found) => <Workflow key={found.workflowExecutionInfo.execution.runId} {...found} />}
    </Loaded>
  );
}

function Workflow({
  workflowExecutionInfo: info,
  workflowExtendedInfo: extra,
  pendingNexusOperations: operations,
}: Description) {
  const navigate = useNavigate();
  const [{ tab = "timeline" }, change] = useParams();
  const { execution: run, parentExecution: parent, closeTime } = info;
  const inspection = usePerdure<WorkflowInspection>(
    "InspectWorkflow",
    { runId: run.runId },
    closeTime ? 5000 : 1000,
  ).data;
  const maps = inspection?.maps ?? [];
  const isOutline = maps.some((map) => map.isFolded);
  const { events, covered, error } = useHistory(run, isOutline);
  const isWhole = covered >= Number(info.historyLength);
  const closedAt = closeTime ? millis(closeTime) : undefined;
  const lanes = useMemo(
    () => lanesOf(events, inspection, isWhole ? closedAt : undefined, operations),
    [events, inspection, isWhole, closedAt, operations],
  );
  const children = lanes.filter((lane) => lane.child);
  const start = events[0]?.about;
  const isAtLimit = Boolean(inspection?.isAtLimit);
  const end = closeTime && isWhole ? events.at(-1)?.about : undefined;
  const failure = end?.failure ?? (closeTime || isAtLimit ? null : inspection?.failure);
  const wait = closeTime ? null : inspection?.wait;
  const stuck = lanes.find((lane) => lane.status === "Failing" || lane.status === "Paused");
  const status =
    !closeTime && extra?.cancelRequested ? "Cancel requested" : enumWords(info.status, "STATUS");
  const handler = useFailureHandler(run.runId, status);
  const otherRun = (runId?: string) =>
    runId && <Link to={workflowPath(run.workflowId, runId)}>{runId.slice(0, 8)}</Link>;
  const canResume = RESUMABLE.includes(status) && !extra?.resetRunId && !end?.newExecutionRunId;
  const base = { kind: "workflow", id: run.workflowId, runId: run.runId } as const;
  const original = start?.originalExecutionRunId;
  return (
    <Page
      title={info.type.name}
      crumbs={[["Workflows", "/workflows"]]}
      badge={<Status status={status} wait={wait} />}
      subtitle={
        <>
          <code className="clip">{run.workflowId}</code>
          <CopyButton text={run.workflowId} label="Copy the id" />
        </>
      }
      actions={
        <Actions
          of={[
            canResume && resumeAction(run, navigate),
            isAtLimit && raiseLimitAction(run),
            end && {
              ...runAgainAction(base, start?.input, navigate),
              look: canResume ? undefined : "primary",
            },
            !closeTime && pauseAction(run, info.status.endsWith("PAUSED")),
            ...workflowActions(run, !closeTime, [events, lanes], navigate),
          ]}
        />
      }
    >
      {inspection && <Notices {...inspection} />}
      {wait && !(isAtLimit && wait.kind === "blocked") && (
        <WaitNotice
          wait={wait}
          aside={
            stuck?.activityId && (
              <Link
                className="button"
                to={activityPath(stuck.activityId, run.runId, run.workflowId)}
              >
                Open step
              </Link>
            )
          }
        />
      )}
      <Facts
        across
        of={{
          Build: inspection?.notes.build && (
            <Link to="/builds">
              {inspection.notes.build}
              {!closeTime &&
                inspection.notes.pinnedTo &&
                `, pinned to ${inspection.notes.pinnedTo}`}
            </Link>
          ),
          Queue: info.taskQueue,
          Started: <Time at={info.startTime} />,
          Duration: <Elapsed from={info.startTime} to={closeTime} />,
          Parent: parent && (
            <Link to={successorPath(parent.workflowId, parent.runId)}>{parent.workflowId}</Link>
          ),
          "Original run": original !== run.runId && otherRun(original),
          "Previous run": otherRun(start?.continuedExecutionRunId),
          "Next run": otherRun(extra?.resetRunId ?? end?.newExecutionRunId),
          "Failure handler": handler,
          Run: <code>{run.runId}</code>,
        }}
      />
      {failure && (
        <Card title="Error">
          <FailureView failure={failure} />
        </Card>
      )}
      {maps.length > 0 && <Maps maps={maps} run={run} />}
      {inspection?.hasStreams && (
        <Streams kind="workflow" id={run.workflowId} runId={run.runId} isOpen={!closeTime} />
      )}
      <Tabs
        label="View"
        options={{
          timeline: "Timeline",
          children: (
            <>
              Children <small>{count(children.length)}</small>
            </>
          ),
          history: (
            <>
              History <small>{count(Number(info.historyLength))}</small>
            </>
          ),
        }}
        value={tab}
        onChange={(chosen) => change({ tab: chosen })}
      />
      {covered + 200 < Number(info.historyLength) && (
        <progress aria-label="Loading the history" value={covered} max={info.historyLength} />
      )}
      {isOutline && (
        <p className="muted">
          The items of large maps are left out below. A download has every event.
        </p>
      )}
      {error && <Notice title="The history is not up to date">{error.message}</Notice>}
      {!events.length ? null : tab === "history" ? (
        <Events events={events} run={run} />
      ) : tab === "children" ? (
        <Children lanes={children} />
      ) : (
        <Timeline lanes={lanes} run={run} from={events[0]?.at ?? 0} to={closedAt} />
      )}
      {start && (
        <div className="halves">
          <Card title="Input">
            <Values of={start.input} names={start.inputNames} />
          </Card>
          <Card title="Result">
            <Values of={end?.result} otherwise={end?.reason ?? (end ? "None" : "Not yet")} />
          </Card>
          <Attributes title="Search attributes" of={info.searchAttributes?.indexedFields} />
          <Attributes title="Memo" of={info.memo?.fields} />
        </div>
      )}
    </Page>
  );
}
