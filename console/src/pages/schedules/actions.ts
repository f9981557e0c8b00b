import { Pause, Play, Trash2, Zap } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, randomId, temporal } from "../../api/client";
import type { Action } from "../../ui/Actions";
import { reasonField } from "../../ui/Form";

export function scheduleActions(
  scheduleId: string,
  isPaused: boolean,
  navigate: NavigateFunction,
): Action[] {
  const patch = (patch: object, done: string) =>
    temporal("PatchSchedule", { scheduleId, identity, requestId: randomId(), patch }).then(
      () => done,
    );
  return [
    {
      label: "Trigger",
      title: "Trigger now",
      icon: Zap,
      explain: "If an earlier run is still open, the schedule's overlap policy decides.",
      fields: { overlap: { label: "Start even if an earlier run is open", kind: "check" } },
      run(answers) {
        const policy = answers.checked("overlap") ? "ALLOW_ALL" : "UNSPECIFIED";
        const overlapPolicy = `SCHEDULE_OVERLAP_POLICY_${policy}`;
        return patch({ triggerImmediately: { overlapPolicy } }, "Triggered");
      },
    },
    isPaused
      ? {
          label: "Unpause",
          icon: Play,
          look: "primary",
          run: () => patch({ unpause: "Unpaused in the console" }, "Unpaused"),
        }
      : {
          label: "Pause",
          title: "Pause schedule",
          icon: Pause,
          explain: "Times that pass while it is paused are skipped. Open runs go on.",
          fields: { reason: reasonField },
          run: (answers) =>
            patch({ pause: answers.text("reason") || "Paused in the console" }, "Paused"),
        },
    {
      label: "Delete",
      title: "Delete schedule",
      icon: Trash2,
      look: "danger",
      explain: "The schedule is deleted for good. The runs that it started are kept, and go on.",
      async run() {
        await temporal("DeleteSchedule", { scheduleId, identity });
        await navigate("/schedules");
        return "Deleted";
      },
    },
  ];
}
