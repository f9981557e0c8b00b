// The fields of "Edit options".

import type { ActivityInfo, Timeout } from "../../api/types";
import { spanMillis } from "../../lib/format";
import { exactDuration } from "../../lib/quantities";
import { type Answers, durationField, type Fields, numberField } from "../../ui/Form";
import { Notice } from "../../ui/States";

export const TIMEOUTS: [Timeout, string][] = [
  ["startToCloseTimeout", "Start to close"],
  ["scheduleToCloseTimeout", "Schedule to close"],
  ["scheduleToStartTimeout", "Schedule to start"],
  ["heartbeatTimeout", "Heartbeat"],
];

/** Named by their paths in the update mask. */
export function optionFields(info: ActivityInfo): Fields {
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
    "retryPolicy.initialInterval": { ...span("First wait", retry.initialInterval), required: true },
    "retryPolicy.maximumInterval": {
      ...span("Longest wait", retry.maximumInterval),
      required: true,
    },
  };
}

/** Only what was changed is sent, so that another operator's edit stays. */
export function edits(answers: Answers, info: ActivityInfo) {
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

/** The server fits timeouts to each other. This names those that are not as the form shows. */
export function adjustments(answers: Answers, info: ActivityInfo, stored: object) {
  const differing = Object.entries(optionFields(info)).flatMap(([path, { kind, label }]) => {
    if (kind !== "duration") return [];
    const span = path.split(".").reduce((part, name) => Object(part)[name], stored as unknown);
    const is = exactDuration(spanMillis(span as string | undefined) / 1000);
    return is === exactDuration(answers.number(path) ?? 0) ? [] : `${label} is ${is}.`;
  });
  if (!differing.length) return undefined;
  return (
    <Notice title="Updated, with adjustments">
      {differing.join(" ")} No timeout can be longer than Schedule to close, which also fills in for
      an empty one, and Heartbeat no longer than Start to close.
    </Notice>
  );
}
