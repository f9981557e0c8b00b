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
  StepForward,
  Trash2,
} from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, perdure, temporal } from "../../api/client";
import type { ActivityInspection } from "../../api/messages";
import { activityPath } from "../../lib/paths";
import type { Action } from "../../ui/Actions";
import { type Answers, argumentsField, reasonField } from "../../ui/Form";
import { runAgainAction } from "../list/start";
import { adjustments, edits, optionFields } from "./options";

export function activityActions(
  { description: { info, input }, workflow, nextRunId }: ActivityInspection,
  status: string,
  navigate: NavigateFunction,
): (Action | false)[] {
  const address = { runId: workflow?.runId ?? info.runId, workflowId: workflow?.id };
  const call = <T>(method: string, body: object) =>
    temporal<T>(method, { ...address, activityId: info.activityId, identity, ...body });
  const steer =
    (method: string, done: string, more?: (answers: Answers) => object): Action["run"] =>
    (answers, requestId) =>
      call(method, { requestId, ...more?.(answers) }).then(() => done);
  const withReason = (method: string, done: string) =>
    steer(method, done, (answers) => ({ reason: answers.text("reason") }));

  if (info.closeTime) {
    const base = { kind: "activity", id: info.activityId, runId: info.runId } as const;
    const canResume = !workflow && status !== "Completed" && !nextRunId;
    return [
      canResume && {
        label: "Resume",
        title: "Resume activity",
        icon: StepForward,
        look: "primary",
        explain: "A new run goes on with the same input, limits, idempotency key and progress.",
        async run(_, requestId) {
          const request = { id: info.activityId, runId: info.runId, requestId };
          const next = await perdure<{ runId: string }>("ResumeActivity", request);
          await navigate(activityPath(info.activityId, next.runId));
          return "Resumed. This is the new run";
        },
      },
      !workflow && {
        ...runAgainAction(base, input, navigate),
        look: canResume ? undefined : "primary",
      },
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
        run: (_, requestId) =>
          perdure("RetryActivity", { ...address, id: info.activityId, requestId }).then(
            () => "Retrying",
          ),
      },
    isPaused
      ? { label: "Unpause", icon: Play, run: steer("UnpauseActivityExecution", "Unpaused") }
      : { label: "Pause", icon: Pause, run: steer("PauseActivityExecution", "Paused") },
    {
      label: "Edit options",
      title: "Update options",
      icon: SlidersHorizontal,
      inMenu: true,
      fields: optionFields(info),
      async run(answers, requestId) {
        const reply = await call<{ activityOptions: object }>("UpdateActivityExecutionOptions", {
          requestId,
          ...edits(answers, info),
        });
        return adjustments(answers, info, reply.activityOptions) ?? "Options updated";
      },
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
      run: steer("ResetActivityExecution", "Reset", (answers) => ({
        resetHeartbeat: answers.checked("progress"),
        restoreOriginalOptions: answers.checked("options"),
      })),
    },
    {
      label: "Complete by hand",
      icon: CircleCheck,
      inMenu: true,
      explain: "Whoever waits for it gets this result, as if a worker had returned it.",
      fields: { result: { ...argumentsField("Result", [null]), hint: "One JSON value." } },
      async run(answers) {
        const [type, queue] = [info.activityType.name, info.taskQueue];
        const result = answers.payloads("result");
        await perdure("CheckResult", { type, queue, result });
        await call("RespondActivityTaskCompletedById", { result });
        return "Completed";
      },
    },
    status === "Running" && {
      label: "Fail by hand",
      icon: CircleX,
      look: "danger",
      inMenu: true,
      explain: "It fails with this message, and is not retried.",
      fields: { message: { label: "Message", required: true } },
      run: (answers) =>
        call("RespondActivityTaskFailedById", {
          failure: {
            message: answers.text("message"),
            applicationFailureInfo: { nonRetryable: true },
          },
        }).then(() => "Failed"),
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
