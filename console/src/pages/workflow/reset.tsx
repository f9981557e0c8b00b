import { History } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, temporal } from "../../api/client";
import { useTemporal } from "../../api/queries";
import { valuesOf } from "../../api/types";
import { timeOfDay } from "../../lib/format";
import { workflowPath } from "../../lib/paths";
import type { Action } from "../../ui/Actions";
import { reasonField } from "../../ui/Form";
import { Notice } from "../../ui/States";
import type { HistoryEvent, Run } from "./history";
import type { Lane } from "./lanes";

const SHOWN_CHARACTERS = 30;
const MESSAGES = ["SIGNAL", "UPDATE"].map((kind) => `RESET_REAPPLY_EXCLUDE_TYPE_${kind}`);

function callText({ name, input }: Lane) {
  const text = JSON.stringify(valuesOf(input)).slice(1, -1);
  const shown = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return shown ? `${name}(${shown})` : name;
}

/** Each workflow task, by the first step that it began or else by what woke it. The latest first. */
function resetPoints(events: HistoryEvent[], lanes: Lane[]): [string, string][] {
  const steps = new Map(lanes.filter(({ kind }) => kind !== "signal").map((one) => [one.id, one]));
  const points: [string, string][] = [];
  let news = "";
  for (const { id, name, at, about } of events) {
    if (/^Workflow task (completed|failed|timed out)/.test(name)) {
      const step = steps.get(id + 1);
      const where = step ? `Before ${callText(step)}` : `After ${news}`;
      const label = points.length ? where : "The beginning";
      points.push([String(id), `${label} · ${timeOfDay(at)} · event ${id}`]);
    } else if (!name.startsWith("Workflow task")) {
      const source = steps.get(Number(about.scheduledEventId ?? about.initiatedEventId));
      const signal = about.signalName && `the signal ${about.signalName}`;
      news = source ? callText(source) : (signal ?? name.toLowerCase());
    }
  }
  return points.reverse();
}

function Consequences({ run: { workflowId, runId } }: { run: Run }) {
  type Described = { workflowExecutionInfo: { execution: Run; closeTime?: string } };
  const { data } = useTemporal<Described>("DescribeWorkflowExecution", {
    execution: { workflowId },
  });
  const latest = data?.workflowExecutionInfo;
  return (
    <div className="stack tight">
      <p>A new run keeps the history up to this point, and does all that follows again.</p>
      {latest && !latest.closeTime && (
        <Notice title="This terminates the run that is open">
          {latest.execution.runId === runId
            ? "That is this one."
            : `That is not this one, but the later run ${latest.execution.runId}.`}
        </Notice>
      )}
    </div>
  );
}

export const resetAction = (
  run: Run,
  events: HistoryEvent[],
  lanes: Lane[],
  navigate: NavigateFunction,
): Action | false =>
  events.some(({ name }) => /^Workflow task (completed|failed|timed out)/.test(name)) && {
    label: "Reset",
    title: "Reset workflow",
    icon: History,
    look: "danger",
    inMenu: true,
    explain: <Consequences run={run} />,
    // Only once the dialog is open, since a long history has thousands of points.
    get fields() {
      return {
        point: { label: "Go back to", options: resetPoints(events, lanes) },
        again: {
          label: "Deliver again the signals and updates that came after that point",
          kind: "check" as const,
          initial: "on",
        },
        reason: reasonField,
      };
    },
    async run(answers, requestId) {
      const { runId } = await temporal<{ runId: string }>("ResetWorkflowExecution", {
        workflowExecution: run,
        identity,
        requestId,
        reason: answers.text("reason"),
        workflowTaskFinishEventId: answers.text("point"),
        resetReapplyExcludeTypes: answers.checked("again") ? [] : MESSAGES,
      });
      await navigate(workflowPath(run.workflowId, runId));
      return "Reset. This is the new run";
    },
  };
