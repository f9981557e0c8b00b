import { Pause, Play, Trash2, Zap } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, perdure, temporal } from "../../api/client";
import type { Action } from "../../ui/Actions";
import { reasonField } from "../../ui/Form";
import { Notice } from "../../ui/States";

const ALLOW_ALL = 6; // in Temporal's ScheduleOverlapPolicy
type Triggered = { outcome: "started" | "waiting" | "skipped"; id: string };

export function scheduleActions(
  scheduleId: string,
  isPaused: boolean,
  navigate: NavigateFunction,
): Action[] {
  const patch = (patch: object, requestId: string, done: string) =>
    temporal("PatchSchedule", { scheduleId, identity, requestId, patch }).then(() => done);
  return [
    {
      label: "Trigger",
      title: "Trigger now",
      icon: Zap,
      explain: "If an earlier run is still open, the schedule's overlap policy decides.",
      fields: { overlap: { label: "Start even if an earlier run is open", kind: "check" } },
      async run(answers, requestId) {
        const overlapPolicy = answers.checked("overlap") ? ALLOW_ALL : 0;
        const request = { scheduleId, requestId, overlapPolicy };
        const { outcome, id } = await perdure<Triggered>("TriggerSchedule", request);
        if (outcome === "started") return `Started ${id}`;
        if (outcome === "waiting") return "It will start once the earlier run has closed";
        return (
          <Notice title="Nothing was started">
            An earlier run is still open, so the overlap policy skipped this one.
          </Notice>
        );
      },
    },
    isPaused
      ? {
          label: "Unpause",
          icon: Play,
          look: "primary",
          run: (_, requestId) =>
            patch({ unpause: "Unpaused in the console" }, requestId, "Unpaused"),
        }
      : {
          label: "Pause",
          title: "Pause schedule",
          icon: Pause,
          explain: "Times that pass while it is paused are skipped. Open runs go on.",
          fields: { reason: reasonField },
          run: (answers, requestId) =>
            patch(
              { pause: answers.text("reason") || "Paused in the console" },
              requestId,
              "Paused",
            ),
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
