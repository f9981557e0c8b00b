// Creating a schedule, and changing one.

import { PenLine, Plus } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, stored, temporal } from "../../api/client";
import type { QueueHealth } from "../../api/messages";
import type { Kind, Payloads } from "../../api/types";
import { spanMillis } from "../../lib/format";
import { schedulePath } from "../../lib/paths";
import { parseDuration } from "../../lib/quantities";
import type { Action } from "../../ui/Actions";
import { type Answers, argumentsField, durationField, type Field } from "../../ui/Form";
import { callFields, declaredOptions, queueFor } from "../list/start";
import { type Spec, specText } from "./spec";

// Temporal's schedules start only workflows. With this key in the memo, it is an activity.
export const ACTIVITY_MEMO = "perdure.activity";

export interface Definition {
  spec?: Spec;
  action: {
    startWorkflow: {
      workflowType: { name: string };
      taskQueue: { name: string };
      input?: Payloads;
      memo?: { fields?: Record<string, unknown> };
    };
  };
  policies: { overlapPolicy: string; catchupWindow: string; pauseOnFailure?: boolean };
  state?: { paused?: boolean; notes?: string; limitedActions?: true; remainingActions?: string };
}

const OVERLAPS = Object.entries({
  SKIP: "Skip the new run",
  BUFFER_ONE: "Let one wait",
  BUFFER_ALL: "Let all wait",
  CANCEL_OTHER: "Cancel the earlier run",
  TERMINATE_OTHER: "Terminate the earlier run",
  ALLOW_ALL: "Run both",
}).map(([name, text]): [string, string] => [`SCHEDULE_OVERLAP_POLICY_${name}`, text]);

const when: Field = {
  label: "When",
  hint: "An interval, such as every 15m, or a cron string, such as 0 9 * * 1-5.",
};
const zone = (initial: string): Field => ({
  label: "Time zone",
  initial,
  half: true,
  required: true,
  suggestions: ["UTC", ...Intl.supportedValuesOf("timeZone")],
});
const overlap = (initial?: string): Field => ({
  label: "If a run is still open",
  options: OVERLAPS,
  half: true,
  initial,
});

function timesIn(answers: Answers, phase?: string) {
  const text = answers.text("when").trim();
  const every = /^every\s+(.*)/i.exec(text)?.[1];
  return {
    structuredCalendar: [],
    cronString: every ? [] : [text],
    interval: every ? [{ interval: `${parseDuration(every)}s`, phase }] : [],
  };
}

async function actionIn(answers: Answers, id: string, queues: QueueHealth[]) {
  const name = answers.text("type").trim();
  const known = new Set(queues.filter(({ names }) => names.includes(name)).map(({ kind }) => kind));
  const kind = (answers.text("kind") as Kind | "") || (known.size === 1 && [...known][0]);
  if (!kind) throw new Error(`Choose whether ${name} is a workflow or an activity.`);
  const options = kind === "activity" ? await declaredOptions(name) : undefined;
  const timeouts = Object.entries(options ?? {}).filter(([field]) => field.endsWith("Timeout"));
  return {
    workflowId: id,
    workflowType: { name },
    taskQueue: queueFor(kind, answers, queues, options),
    input: answers.payloads("input"),
    retryPolicy: options?.retryPolicy,
    header: options?.header,
    priority: options?.priority,
    memo: options && { fields: { [ACTIVITY_MEMO]: Object.fromEntries(timeouts) } },
  };
}

export const createAction = (queues: QueueHealth[], navigate: NavigateFunction): Action => ({
  label: "New schedule",
  title: "Create schedule",
  icon: Plus,
  look: "primary",
  fields: {
    id: { label: "Id", required: true },
    when: { ...when, required: true },
    zone: zone(Intl.DateTimeFormat().resolvedOptions().timeZone),
    overlap: overlap(),
    ...callFields(queues),
    kind: {
      label: "Kind",
      half: true,
      options: [
        ["", "As its worker says"],
        ["workflow", "Workflow"],
        ["activity", "Activity"],
      ],
    },
    input: argumentsField("Input"),
  },
  async run(answers, requestId) {
    const scheduleId = answers.text("id").trim();
    const schedule = {
      spec: { ...timesIn(answers), timezoneName: answers.text("zone").trim() },
      action: { startWorkflow: await actionIn(answers, scheduleId, queues) },
      policies: { overlapPolicy: answers.text("overlap") },
    };
    await temporal("CreateSchedule", { scheduleId, schedule, identity, requestId });
    await navigate(schedulePath(scheduleId));
    return "Created";
  },
});

export const editAction = (scheduleId: string, shown: Definition): Action => ({
  label: "Edit",
  title: "Update schedule",
  icon: PenLine,
  explain: `Its times are now: ${specText(shown.spec)}.`,
  fields: {
    when: { ...when, placeholder: "Leave empty to keep them" },
    zone: zone(shown.spec?.timezoneName ?? "UTC"),
    overlap: overlap(shown.policies.overlapPolicy),
    queue: {
      label: "Queue",
      initial: shown.action.startWorkflow.taskQueue.name,
      half: true,
      required: true,
    },
    catchUp: durationField("Catches up for", spanMillis(shown.policies.catchupWindow) / 1000, {
      required: true,
    }),
    input: argumentsField("Input", shown.action.startWorkflow.input),
  },
  // Only what was changed is touched, so that the stored bytes and another operator's edit stay.
  async run(answers, requestId) {
    const { schedule, conflictToken } = await stored<{
      schedule: Definition;
      conflictToken: string;
    }>("temporal/DescribeSchedule", { scheduleId });
    const { policies, action } = schedule;
    const spec = (schedule.spec ??= {});
    if (answers.text("when").trim())
      Object.assign(spec, timesIn(answers, spec.interval?.[0]?.phase));
    if (answers.changed("zone")) spec.timezoneName = answers.text("zone").trim();
    if (answers.changed("overlap")) policies.overlapPolicy = answers.text("overlap");
    if (answers.changed("catchUp")) policies.catchupWindow = answers.span("catchUp");
    if (answers.changed("queue"))
      action.startWorkflow.taskQueue.name = answers.text("queue").trim();
    if (answers.changed("input")) {
      const edit = { stored: action.startWorkflow.input ?? [], typed: answers.payloads("input") };
      action.startWorkflow.input = (
        await stored<{ input: Payloads }>("perdure/EditInput", edit)
      ).input;
    }
    await temporal("UpdateSchedule", { scheduleId, schedule, conflictToken, identity, requestId });
    return "Updated";
  },
});
