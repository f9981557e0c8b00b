import {
  Ban,
  History,
  OctagonX,
  Pause,
  Play,
  Radio,
  RotateCcw,
  RotateCw,
  Trash2,
} from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, perdure, temporal } from "../../api/client";
import { usePerdure } from "../../api/queries";
import type { Execution, Kind } from "../../api/types";
import { plural } from "../../lib/format";
import type { Action } from "../../ui/Actions";
import { Code } from "../../ui/Code";
import { type Answers, argumentsField } from "../../ui/Form";
import { countOf, type Counts, TABS } from "../list/filters";
import { oneByOne } from "./oneByOne";

// A batch needs a filter, even to take everything.
const EVERYTHING = "StartTime IS NOT NULL";

interface Bulk extends Pick<Action, "label" | "icon" | "look" | "fields"> {
  /** What happens to them: "will be ...". */
  fate: string;
  alsoClosed?: boolean;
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
  alsoClosed: true,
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
      fate: "run again from an earlier point, repeating the steps after it",
      alsoClosed: true,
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

const steer = (method: string) => (activity: Execution) =>
  temporal(method, { activityId: activity.id, runId: activity.runId, identity });

const STEERING = [
  {
    label: "Retry",
    icon: RotateCw,
    fate: "tried now, if paused or waiting to retry",
    act: ({ id, runId }: Execution) => perdure("RetryActivity", { id, runId }),
  },
  { label: "Pause", icon: Pause, fate: "paused", act: steer("PauseActivityExecution") },
  { label: "Unpause", icon: Play, fate: "unpaused", act: steer("UnpauseActivityExecution") },
];

export function bulkActions(
  kind: Kind,
  filter: string,
  hasOpen: boolean,
  navigate: NavigateFunction,
): Action[] {
  const described = (bulk: Omit<Bulk, "operation">) => ({
    label: `${bulk.label} all ${filter && "matching"}`.trim(),
    icon: bulk.icon,
    look: bulk.look,
    inMenu: true,
    explain: <Reach kind={kind} filter={filter} bulk={bulk} />,
  });
  const steering = STEERING.map((bulk) => ({
    ...described(bulk),
    run: () => oneByOne(filter, bulk.act),
  }));
  const batches = BULK[kind]
    .filter((bulk) => hasOpen || bulk.alsoClosed)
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
  return kind === "activity" && hasOpen ? [...steering, ...batches] : batches;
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
  const reached = data ? countOf(data, bulk.alsoClosed ? [] : TABS[kind].Open) : 0;
  const noun = bulk.alsoClosed ? kind : `open ${kind}`;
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
