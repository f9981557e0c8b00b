import {
  Ban,
  History,
  OctagonX,
  Pause,
  Play,
  Radio,
  RotateCcw,
  RotateCw,
  StepForward,
  Trash2,
} from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, perdure, temporal } from "../../api/client";
import { usePerdure } from "../../api/queries";
import type { Execution } from "../../api/messages";
import type { Kind } from "../../api/types";
import { plural } from "../../lib/format";
import type { Action } from "../../ui/Actions";
import { Code } from "../../ui/Code";
import { type Answers, argumentsField, numberField } from "../../ui/Form";
import { countOf, type Counts, TABS, withStatuses } from "../list/filters";
import { oneByOne } from "./oneByOne";

// A batch needs a filter, even to take everything.
const EVERYTHING = "StartTime IS NOT NULL";

interface Bulk extends Pick<Action, "label" | "icon" | "look" | "fields"> {
  /** What happens to them: "will be ...". */
  fate: string;
  /** The tab whose executions it applies to, if not "Open". */
  tab?: "All" | "Failed";
  operation: (answers: Answers) => object;
}

const cancel = { label: "Cancel", icon: Ban, look: "danger", fate: "asked to stop" } as const;
const terminate = {
  label: "Terminate",
  icon: OctagonX,
  look: "danger",
  fate: "ended at once, with no clean-up",
} as const;
const erase = {
  label: "Delete",
  icon: Trash2,
  look: "danger",
  fate: "deleted for good",
  tab: "All",
} as const;

const BULK: Record<Kind, Bulk[]> = {
  activity: [
    { ...cancel, operation: () => ({ cancelActivitiesOperation: { identity } }) },
    { ...terminate, operation: () => ({ terminateActivitiesOperation: { identity } }) },
    { ...erase, operation: () => ({ deleteActivitiesOperation: {} }) },
  ],
  workflow: [
    {
      label: "Signal",
      icon: Radio,
      fate: "sent this signal",
      fields: { name: { label: "Signal name", required: true }, input: argumentsField("Input") },
      operation: (answers) => ({
        signalOperation: {
          identity,
          signal: answers.text("name"),
          input: answers.payloads("input"),
        },
      }),
    },
    {
      label: "Unpause steps of",
      icon: Play,
      fate: "told to unpause their activities",
      operation: () => ({ unpauseActivitiesOperation: { identity, matchAll: true } }),
    },
    {
      label: "Retry steps of",
      icon: RotateCcw,
      fate: "told to restart their open activities now, from attempt 1",
      operation: () => ({ resetActivitiesOperation: { identity, matchAll: true } }),
    },
    {
      label: "Reset",
      icon: History,
      look: "danger",
      fate: "run again from an earlier point, repeating the steps and signals after it. Any open run of the same id is terminated",
      tab: "All",
      fields: {
        to: {
          label: "Go back to",
          options: [
            ["lastWorkflowTask", "The last workflow task"],
            ["firstWorkflowTask", "The beginning"],
          ],
        },
      },
      operation: (answers) => ({
        resetOperation: { identity, options: { [answers.text("to")]: {} } },
      }),
    },
    { ...cancel, operation: () => ({ cancellationOperation: { identity } }) },
    { ...terminate, operation: () => ({ terminationOperation: { identity } }) },
    { ...erase, operation: () => ({ deletionOperation: { identity } }) },
  ],
};

interface Steering extends Omit<Bulk, "operation"> {
  act: (activity: Execution, requestId: string) => Promise<unknown>;
}

const addressOf = ({ runId, workflow }: Execution) => ({
  runId: workflow?.runId ?? runId,
  workflowId: workflow?.id,
});

const steer = (method: string) => (activity: Execution, requestId: string) =>
  temporal(method, { ...addressOf(activity), activityId: activity.id, identity, requestId });

const STEERING: Steering[] = [
  {
    label: "Retry",
    icon: RotateCw,
    fate: "tried now, if paused or waiting to retry",
    act: (activity, requestId) =>
      perdure("RetryActivity", { ...addressOf(activity), id: activity.id, requestId }),
  },
  { label: "Pause", icon: Pause, fate: "paused", act: steer("PauseActivityExecution") },
  { label: "Unpause", icon: Play, fate: "unpaused", act: steer("UnpauseActivityExecution") },
];

const steerRun = (method: string) => (run: Execution, requestId: string) =>
  temporal(method, { workflowId: run.id, runId: run.runId, identity, requestId });

const PAUSING: Steering[] = [
  { label: "Pause", icon: Pause, fate: "paused", act: steerRun("PauseWorkflowExecution") },
  { label: "Unpause", icon: Play, fate: "unpaused", act: steerRun("UnpauseWorkflowExecution") },
];

const RESUME = {
  label: "Resume",
  icon: StepForward,
  fate: "resumed under their limits, unless the id has run since",
  tab: "Failed",
} as const;
const CANCEL_WORKFLOWS: Steering = {
  ...cancel,
  label: "Cancel the workflows of",
  fate: "stopped, by asking their workflows to stop",
  act: ({ workflow }, requestId) =>
    temporal("RequestCancelWorkflowExecution", {
      workflowExecution: { workflowId: workflow?.id, runId: workflow?.runId },
      identity,
      requestId,
    }),
};

/** What is among the executions that a filter finds. */
export interface Matched {
  open: boolean;
  failed: boolean;
  areSteps: boolean;
}

function steeringFor(kind: Kind, { open, areSteps }: Matched): Steering[] {
  if (kind === "workflow") return open ? PAUSING : [];
  if (areSteps) return open ? [...STEERING, CANCEL_WORKFLOWS] : [];
  return open ? STEERING : [];
}

export function bulkActions(
  kind: Kind,
  filter: string,
  matched: Matched,
  navigate: NavigateFunction,
): Action[] {
  const described = (bulk: Omit<Bulk, "operation">) => ({
    label: `${bulk.label} all ${filter && "matching"}`.trim(),
    icon: bulk.icon,
    look: bulk.look,
    inMenu: true,
    explain: <Reach kind={kind} filter={filter} bulk={bulk} />,
  });
  const steering = steeringFor(kind, matched).map((bulk): Action => ({
    ...described(bulk),
    run: (_, requestId) =>
      oneByOne(kind, withStatuses(filter, TABS[kind][bulk.tab ?? "Open"]), (activity) =>
        bulk.act(activity, requestId),
      ),
  }));
  const batches = BULK[kind]
    .filter((bulk) => !matched.areSteps && (matched.open || bulk.tab))
    .map((bulk): Action => ({
      ...described(bulk),
      fields: { ...bulk.fields, reason: { label: "Reason", required: true } },
      async run(answers, requestId) {
        await temporal("StartBatchOperation", {
          jobId: requestId,
          visibilityQuery: filter || EVERYTHING,
          reason: answers.text("reason"),
          ...bulk.operation(answers),
        });
        await navigate("/batches");
        return "The bulk action has started";
      },
    }));
  const resume: Action = {
    ...described(RESUME),
    fields: { rate: numberField("Most a second", 100, { required: true }) },
    async run(answers, jobId) {
      const failed = withStatuses(filter, TABS[kind].Failed);
      await perdure("ResumeAll", {
        jobId,
        kind,
        filter: failed,
        perSecond: answers.number("rate"),
      });
      await navigate("/batches");
      return "The bulk action has started";
    },
  };
  return [...steering, ...(matched.failed && !matched.areSteps ? [resume] : []), ...batches];
}

function Reach({
  kind,
  filter,
  bulk,
}: {
  kind: Kind;
  filter: string;
  bulk: Omit<Bulk, "operation">;
}) {
  const { data, error } = usePerdure<Counts>("CountExecutions", { kind, filter });
  const { tab = "Open" } = bulk;
  const reached = data ? countOf(data, TABS[kind][tab]) : 0;
  const noun = tab === "All" ? kind : `${tab.toLowerCase()} ${kind}`;
  return (
    <div className="stack tight">
      <p>
        <strong>{data ? plural(reached, noun) : (error?.message ?? "Counting…")}</strong>
        {data && ` will be ${bulk.fate}.`}
      </p>
      {filter ? <Code text={filter} /> : <p>There is no filter, so this is the whole namespace.</p>}
    </div>
  );
}
