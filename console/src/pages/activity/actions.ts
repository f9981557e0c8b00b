import {
  Ban,
  CircleCheck,
  CircleX,
  OctagonX,
  Pause,
  Play,
  RotateCcw,
  RotateCw,
  SlidersHorizontal,
  Trash2,
} from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, perdure, temporal } from "../../api/client";
import type { ActivityInfo, ActivityInspection, Timeout } from "../../api/insight";
import { spanMillis } from "../../lib/format";
import type { Action } from "../../ui/Actions";
import {
  type Answers,
  argumentsField,
  durationField,
  type Fields,
  numberField,
  reasonField,
} from "../../ui/Form";
import { startAction } from "../list/start";

export const TIMEOUTS: [Timeout, string][] = [
  ["startToCloseTimeout", "Start to close"],
  ["scheduleToCloseTimeout", "Schedule to close"],
  ["scheduleToStartTimeout", "Schedule to start"],
  ["heartbeatTimeout", "Heartbeat"],
];

export function activityActions(
  { description: { info, input }, workflow }: ActivityInspection,
  status: string,
  navigate: NavigateFunction,
): (Action | false)[] {
  const address = { runId: workflow?.runId ?? info.runId, workflowId: workflow?.id };
  const call = (method: string, done: string, body: object = {}) =>
    temporal(method, { ...address, activityId: info.activityId, identity, ...body }).then(
      () => done,
    );
  const withReason = (method: string, done: string) => (answers: Answers) =>
    call(method, done, { reason: answers.text("reason") });

  if (info.closeTime) {
    const like = { type: info.activityType.name, queue: info.taskQueue, input };
    return [
      !workflow && { ...startAction("activity", navigate, like), label: "Run again" },
      !workflow && {
        label: "Delete",
        title: "Delete activity",
        icon: Trash2,
        look: "danger",
        explain: "Its input, outcome and attempts are deleted for good.",
        async run() {
          await temporal("DeleteActivityExecution", {
            activityId: info.activityId,
            runId: info.runId,
          });
          await navigate("/activities");
          return "Deleted";
        },
      },
    ];
  }
  const isPaused = status.startsWith("Pause");
  return [
    info.attempt > 1 &&
      (status === "Paused" || Boolean(info.nextAttemptScheduleTime)) && {
        label: "Retry now",
        icon: RotateCw,
        look: "primary",
        run: () =>
          perdure("RetryActivity", { ...address, id: info.activityId }).then(() => "Retrying"),
      },
    isPaused
      ? { label: "Unpause", icon: Play, run: () => call("UnpauseActivityExecution", "Unpaused") }
      : { label: "Pause", icon: Pause, run: () => call("PauseActivityExecution", "Paused") },
    {
      label: "Edit options",
      title: "Update options",
      icon: SlidersHorizontal,
      inMenu: true,
      fields: optionFields(info),
      run: async (answers) =>
        call("UpdateActivityExecutionOptions", "Options updated", edits(answers, info)),
    },
    {
      label: "Reset",
      title: "Reset activity",
      icon: RotateCcw,
      inMenu: true,
      explain: "It starts over from attempt 1. An attempt that is running is told to stop first.",
      fields: {
        progress: { label: "Forget its heartbeat's progress", kind: "check" },
        options: { label: "Restore its original options", kind: "check" },
      },
      run: (answers) =>
        call("ResetActivityExecution", "Reset", {
          resetHeartbeat: answers.checked("progress"),
          restoreOriginalOptions: answers.checked("options"),
        }),
    },
    {
      label: "Complete by hand",
      icon: CircleCheck,
      inMenu: true,
      explain: "Whoever waits for it gets this result, as if a worker had returned it.",
      fields: { result: { ...argumentsField("Result", "null"), hint: "One JSON value." } },
      run: async (answers) =>
        call("RespondActivityTaskCompletedById", "Completed", {
          result: answers.payloads("result"),
        }),
    },
    status === "Running" && {
      label: "Fail by hand",
      icon: CircleX,
      look: "danger",
      inMenu: true,
      explain: "It fails with this message, and is not retried.",
      fields: { message: { label: "Message", required: true } },
      run: (answers) =>
        call("RespondActivityTaskFailedById", "Failed", {
          failure: {
            message: answers.text("message"),
            applicationFailureInfo: { nonRetryable: true },
          },
        }),
    },
    !workflow && {
      label: "Cancel",
      title: "Cancel activity",
      icon: Ban,
      look: "danger",
      inMenu: true,
      explain: "A running attempt is asked to stop, and may clean up. No other attempt starts.",
      fields: { reason: reasonField },
      run: withReason("RequestCancelActivityExecution", "Cancellation requested"),
    },
    !workflow && {
      label: "Terminate",
      title: "Terminate activity",
      icon: OctagonX,
      look: "danger",
      inMenu: true,
      explain: "It ends at once, without waiting for its worker. This cannot be undone.",
      fields: { reason: reasonField },
      run: withReason("TerminateActivityExecution", "Terminated"),
    },
  ];
}

/** Named by their paths in the update mask. */
function optionFields(info: ActivityInfo): Fields {
  const retry = info.retryPolicy ?? {};
  const span = (label: string, text?: string) =>
    durationField(label, spanMillis(text) / 1000, { placeholder: "None" });
  return {
    "taskQueue.name": { label: "Queue", initial: info.taskQueue, required: true, half: true },
    "priority.priorityKey": numberField("Priority", info.priority?.priorityKey, {
      placeholder: "1 to 5; 1 goes first",
      whole: true,
      least: 1,
      most: 5,
    }),
    ...Object.fromEntries(TIMEOUTS.map(([name, label]) => [name, span(label, info[name])])),
    "retryPolicy.maximumAttempts": numberField("Most attempts", retry.maximumAttempts, {
      placeholder: "No limit",
      whole: true,
      least: 1,
    }),
    "retryPolicy.backoffCoefficient": numberField("Backoff", retry.backoffCoefficient, {
      least: 1,
      required: true,
    }),
    "retryPolicy.initialInterval": span("First wait", retry.initialInterval),
    "retryPolicy.maximumInterval": span("Longest wait", retry.maximumInterval),
  };
}

/** Only what was changed is sent, so that another operator's edit stays. */
function edits(answers: Answers, info: ActivityInfo) {
  const changed = Object.entries(optionFields(info)).filter(([path]) => answers.changed(path));
  if (!changed.length) throw new Error("Nothing was changed.");
  const activityOptions: Record<string, unknown> = {};
  for (const [path, field] of changed) {
    const value =
      field.kind === "duration"
        ? answers.span(path)
        : field.kind === "number"
          ? (answers.number(path) ?? 0)
          : answers.text(path).trim();
    const [outer = "", inner] = path.split(".");
    activityOptions[outer] = inner ? { ...Object(activityOptions[outer]), [inner]: value } : value;
  }
  return { activityOptions, updateMask: changed.map(([path]) => path).join() };
}
