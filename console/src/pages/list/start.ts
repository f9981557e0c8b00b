import { Play } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, namespace, perdure, stored, temporal } from "../../api/client";
import type { QueueHealth } from "../../api/messages";
import type { Kind, Payloads, RetryPolicy } from "../../api/types";
import { executionPath } from "../../lib/paths";
import type { Action } from "../../ui/Actions";
import {
  type Answers,
  argumentsField,
  durationField,
  type Fields,
  numberField,
} from "../../ui/Form";

/** A request to start an activity, but for its id and its input. */
export interface Options {
  activityType: { name: string };
  taskQueue?: { name: string };
  startToCloseTimeout?: string;
  retryPolicy?: RetryPolicy;
  header?: object;
  priority?: object;
}

// The same as a bare @perdure.activity gets.
const BARE = {
  startToCloseTimeout: "600s",
  retryPolicy: { maximumAttempts: 10, maximumInterval: "60s" },
};
const AS_DECLARED = { placeholder: "As its code says" };

export const callFields = (queues: QueueHealth[]): Fields => ({
  type: {
    label: "Type",
    required: true,
    placeholder: "The function's name",
    suggestions: [...new Set(queues.flatMap((queue) => queue.names))],
  },
  queue: {
    label: "Queue",
    half: true,
    suggestions: [...new Set(queues.map((queue) => queue.name))],
    ...AS_DECLARED,
  },
});

/** The queue that was typed, or else one whose workers know the type. */
export function queueFor(kind: Kind, answers: Answers, queues: QueueHealth[], declared?: Options) {
  const type = answers.text("type").trim();
  const serving = queues.find((queue) => queue.kind === kind && queue.names.includes(type));
  const name = answers.text("queue").trim() || declared?.taskQueue?.name || serving?.name;
  return { name: name ?? "default" };
}

/** The options and limits that a native worker has declared for the type. */
export async function declaredOptions(name: string): Promise<Options> {
  const { starts } = await stored<{ starts: Options[] }>("perdure/GetDeclaredOptions");
  const declared = starts.find((start) => start.activityType.name === name);
  return declared ?? { activityType: { name }, ...BARE };
}

async function activityOptions(answers: Answers): Promise<Options> {
  const options = await declaredOptions(answers.text("type").trim());
  const maximumAttempts = answers.number("attempts");
  if (maximumAttempts) options.retryPolicy = { ...options.retryPolicy, maximumAttempts };
  if (answers.number("timeout") !== null) options.startToCloseTimeout = answers.span("timeout");
  return options;
}

export function startAction(kind: Kind, navigate: NavigateFunction, queues: QueueHealth[]): Action {
  return {
    label: `Start ${kind}`,
    icon: Play,
    look: "primary",
    fields: {
      ...callFields(queues.filter((queue) => queue.kind === kind)),
      id: { label: "Id", half: true, placeholder: "Random" },
      input: argumentsField("Input"),
      ...(kind === "activity" && {
        timeout: durationField("Time for each attempt", 0, AS_DECLARED),
        attempts: numberField("Most attempts", null, { whole: true, least: 1, ...AS_DECLARED }),
      }),
    },
    async run(answers, requestId) {
      const [id, input] = [answers.text("id").trim() || requestId, answers.payloads("input")];
      const options = kind === "activity" ? await activityOptions(answers) : undefined;
      const taskQueue = queueFor(kind, answers, queues, options);
      const common = { namespace, identity, requestId, taskQueue, input };
      const { runId } = await (options
        ? temporal<{ runId: string }>("StartActivityExecution", {
            ...options,
            ...common,
            activityId: id,
          })
        : temporal<{ runId: string }>("StartWorkflowExecution", {
            ...common,
            workflowId: id,
            workflowType: { name: answers.text("type").trim() },
          }));
      await navigate(executionPath(kind, id, runId));
      return "Started";
    },
  };
}

export const runAgainAction = (
  base: { kind: Kind; id: string; runId: string },
  input: Payloads | undefined,
  navigate: NavigateFunction,
): Action => ({
  label: "Run again",
  icon: Play,
  look: "primary",
  explain: "It starts from the beginning, with the options and limits that it had.",
  fields: {
    id: { label: "Id", initial: base.id, required: true },
    input: argumentsField("Input", input),
  },
  async run(answers, requestId) {
    const next = await perdure<{ id: string; runId: string }>("RunAgain", {
      ...base,
      requestId,
      newId: answers.changed("id") ? answers.text("id").trim() : "",
      input: answers.changed("input") ? answers.payloads("input") : null,
    });
    await navigate(executionPath(base.kind, next.id, next.runId));
    return "Started. This is the new run";
  },
});
