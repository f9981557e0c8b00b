import { ArrowUp, FastForward, Percent, Undo2 } from "lucide-react";
import { perdure } from "../../api/client";
import type { BuildInfo } from "../../api/messages";
import type { Action } from "../../ui/Actions";
import { numberField } from "../../ui/Form";

const RULE = "An open run moves to it only if it replays that run's history.";

export const preferNewest: Action = {
  label: "Prefer the newest",
  icon: FastForward,
  explain: "Every promotion and ramp ends. A new build then gets work as soon as it has a worker.",
  run: () => perdure("PromoteBuild", {}).then(() => "The newest builds are preferred"),
};

export function buildActions(build: BuildInfo, all: BuildInfo[]): (Action | false)[] {
  const { name } = build;
  if (!build.isNative || !build.workers || build.isPromoted) return [];
  const sharesQueue = (other: BuildInfo) => other.queues.some((one) => build.queues.includes(one));
  const rivals = all.filter((other) => other !== build && other.workers && sharesQueue(other));
  const isOlder = rivals.some((other) => other.isCurrent && other.createdAt > build.createdAt);
  return [
    rivals.length > 0 && {
      label: "Ramp",
      title: "Set the ramp",
      icon: Percent,
      explain: `${name} gets this share of the work, and the current build the rest. ${RULE}`,
      fields: {
        percent: numberField("Percent", build.percent ?? 10, {
          required: true,
          hint: "0 ends the ramp.",
        }),
      },
      run: (answers) =>
        perdure("PromoteBuild", { name, percent: answers.number("percent") }).then(
          () => "Ramp set",
        ),
    },
    {
      label: isOlder ? "Roll back" : "Promote",
      title: isOlder ? "Roll back to this build" : "Promote this build",
      icon: isOlder ? Undo2 : ArrowUp,
      explain: `New work goes to ${name}, until another build is promoted. ${RULE}`,
      run: () => perdure("PromoteBuild", { name }).then(() => `${name} is current`),
    },
  ];
}
