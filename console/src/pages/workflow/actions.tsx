import {
  Ban,
  MessageCircleQuestion,
  OctagonX,
  Pause,
  PenLine,
  Play,
  Radio,
  Trash2,
} from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, temporal } from "../../api/client";
import type { Payloads } from "../../api/types";
import type { Action } from "../../ui/Actions";
import { Values } from "../../ui/Code";
import { FailureView } from "../../ui/Failure";
import { argumentsField, type Fields, reasonField } from "../../ui/Form";
import type { About, HistoryEvent, Run } from "./history";
import type { Lane } from "./lanes";
import { resetAction } from "./reset";

const message = (label: string): Fields => ({
  name: { label, required: true },
  input: argumentsField("Input"),
});

export const cancelAction = (workflowExecution: Run): Action => ({
  label: "Cancel",
  title: "Cancel workflow",
  icon: Ban,
  look: "danger",
  explain: "The workflow is asked to stop, and may clean up first.",
  fields: { reason: reasonField },
  async run(answers, requestId) {
    const request = { workflowExecution, identity, requestId, reason: answers.text("reason") };
    await temporal("RequestCancelWorkflowExecution", request);
    return "Cancellation requested";
  },
});

export const pauseAction = (run: Run, isPaused: boolean): Action => ({
  label: isPaused ? "Unpause" : "Pause",
  title: isPaused ? "Unpause workflow" : "Pause workflow",
  icon: isPaused ? Play : Pause,
  look: isPaused ? "primary" : undefined,
  inMenu: !isPaused,
  explain: isPaused
    ? "It goes on, with all that has happened to it meanwhile."
    : "Its code is held, and no attempt starts. Running attempts finish, and signals are kept.",
  fields: { reason: reasonField },
  async run(answers, requestId) {
    const request = { ...run, identity, requestId, reason: answers.text("reason") };
    await temporal(`${isPaused ? "Unpause" : "Pause"}WorkflowExecution`, request);
    return isPaused ? "Unpaused" : "Paused";
  },
});

export function workflowActions(
  run: Run,
  isOpen: boolean,
  [events, lanes]: [HistoryEvent[], Lane[]],
  navigate: NavigateFunction,
): (Action | false)[] {
  const workflowExecution = run;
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
    resetAction(run, events, lanes, navigate),
    isOpen && { ...cancelAction(run), inMenu: true },
    isOpen && {
      label: "Terminate",
      title: "Terminate workflow",
      icon: OctagonX,
      look: "danger",
      inMenu: true,
      explain: "It ends at once, and none of its code runs again. This cannot be undone.",
      fields: { reason: reasonField },
      async run(answers) {
        const request = { workflowExecution, identity, reason: answers.text("reason") };
        await temporal("TerminateWorkflowExecution", request);
        return "Terminated";
      },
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
