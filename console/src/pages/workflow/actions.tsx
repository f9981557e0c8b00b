import {
  Ban,
  History,
  MessageCircleQuestion,
  OctagonX,
  PenLine,
  Radio,
  Trash2,
} from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, temporal } from "../../api/client";
import type { Payloads } from "../../api/types";
import { workflowPath } from "../../lib/paths";
import type { Action } from "../../ui/Actions";
import { Values } from "../../ui/Code";
import { FailureView } from "../../ui/Failure";
import { argumentsField, type Fields, reasonField } from "../../ui/Form";
import type { About, HistoryEvent, Run } from "./history";
import type { Lane } from "./lanes";

const message = (label: string): Fields => ({
  name: { label, required: true },
  input: argumentsField("Input"),
});

/** Each completed workflow task, by the first step that it began. The latest first. */
function resetPoints(events: HistoryEvent[], lanes: Lane[]): [string, string][] {
  const names = new Map(lanes.map((lane) => [lane.id, lane.name]));
  return events
    .filter(({ name }) => /^Workflow task (completed|failed|timed out)/.test(name))
    .map(({ id }, n): [string, string] => {
      const step = names.get(id + 1);
      const where = n === 0 ? "The beginning" : step ? `Before ${step}` : "A workflow task";
      return [String(id), `${where} (event ${id})`];
    })
    .reverse();
}

export function workflowActions(
  run: Run,
  isOpen: boolean,
  [events, lanes]: [HistoryEvent[], Lane[]],
  navigate: NavigateFunction,
): (Action | false)[] {
  const workflowExecution = run;
  const points = resetPoints(events, lanes);
  const stopping = (method: string, done: string): Partial<Action> & Pick<Action, "run"> => ({
    look: "danger",
    inMenu: true,
    fields: { reason: reasonField },
    run: (answers) =>
      temporal(method, { workflowExecution, identity, reason: answers.text("reason") }).then(
        () => done,
      ),
  });
  return [
    isOpen && {
      label: "Signal",
      title: "Send signal",
      icon: Radio,
      fields: message("Signal name"),
      async run(answers, requestId) {
        await temporal("SignalWorkflowExecution", {
          requestId,
          workflowExecution,
          identity,
          signalName: answers.text("name"),
          input: answers.payloads("input"),
        });
        return "Signal sent";
      },
    },
    {
      label: "Query",
      title: "Run query",
      icon: MessageCircleQuestion,
      onlyReads: true,
      fields: message("Query name"),
      async run(answers) {
        const query = { queryType: answers.text("name"), queryArgs: answers.payloads("input") };
        const reply = await temporal<{ queryResult?: Payloads }>("QueryWorkflow", {
          execution: run,
          query,
        });
        return <Values of={reply.queryResult} />;
      },
    },
    isOpen && {
      label: "Update",
      title: "Send update",
      icon: PenLine,
      fields: message("Update name"),
      async run(answers, requestId) {
        const { outcome } = await temporal<About>("UpdateWorkflowExecution", {
          workflowExecution,
          waitPolicy: { lifecycleStage: "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED" },
          request: {
            meta: { updateId: requestId, identity },
            input: { name: answers.text("name"), args: answers.payloads("input") },
          },
        });
        if (!outcome)
          return <p>It has not finished. Once a worker accepts it, it is in the timeline.</p>;
        return outcome.failure ? (
          <FailureView failure={outcome.failure} />
        ) : (
          <Values of={outcome.success} />
        );
      },
    },
    points.length > 0 && {
      label: "Reset",
      title: "Reset workflow",
      icon: History,
      look: "danger",
      inMenu: true,
      explain: "A new run keeps the history up to this point, and does all that follows again.",
      fields: { point: { label: "Go back to", options: points }, reason: reasonField },
      async run(answers, requestId) {
        const { runId } = await temporal<{ runId: string }>("ResetWorkflowExecution", {
          workflowExecution,
          identity,
          requestId,
          reason: answers.text("reason"),
          workflowTaskFinishEventId: answers.text("point"),
        });
        await navigate(workflowPath(run.workflowId, runId));
        return "Reset. This is the new run";
      },
    },
    isOpen && {
      ...stopping("RequestCancelWorkflowExecution", "Cancellation requested"),
      label: "Cancel",
      title: "Cancel workflow",
      icon: Ban,
      explain: "The workflow is asked to stop, and may clean up first.",
    },
    isOpen && {
      ...stopping("TerminateWorkflowExecution", "Terminated"),
      label: "Terminate",
      title: "Terminate workflow",
      icon: OctagonX,
      explain: "It ends at once, and none of its code runs again. This cannot be undone.",
    },
    !isOpen && {
      label: "Delete",
      title: "Delete workflow",
      icon: Trash2,
      look: "danger",
      inMenu: true,
      explain: "This run and its history are deleted for good.",
      async run() {
        await temporal("DeleteWorkflowExecution", { workflowExecution });
        await navigate("/workflows");
        return "Deleted";
      },
    },
  ];
}
