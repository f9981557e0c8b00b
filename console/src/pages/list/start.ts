import { Play } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { identity, temporal } from "../../api/client";
import type { QueueHealth } from "../../api/insight";
import { type Kind, type Payloads, valuesOf } from "../../api/types";
import { pretty } from "../../lib/json";
import { executionPath } from "../../lib/paths";
import type { Action } from "../../ui/Actions";
import { argumentsField, durationField, type Fields, numberField } from "../../ui/Form";

interface Suggested {
  queues?: QueueHealth[];
  type?: string;
  queue?: string;
  input?: Payloads;
}

// The same as a bare @perdure.activity gets.
const ACTIVITY_FIELDS: Fields = {
  timeout: durationField("Time for each attempt", 600, { required: true }),
  attempts: numberField("Most attempts", 10, { whole: true, least: 1, placeholder: "No limit" }),
};

export function startAction(kind: Kind, navigate: NavigateFunction, like: Suggested): Action {
  const queues = like.queues?.filter((queue) => queue.kind === kind) ?? [];
  return {
    label: `Start ${kind}`,
    icon: Play,
    look: "primary",
    fields: {
      type: {
        label: "Type",
        required: true,
        initial: like.type,
        placeholder: "The function's name",
        suggestions: [...new Set(queues.flatMap((queue) => queue.names))],
      },
      queue: {
        label: "Queue",
        required: true,
        half: true,
        initial: like.queue ?? "default",
        suggestions: queues.map((queue) => queue.name),
      },
      id: { label: "Id", half: true, placeholder: "Random" },
      input: argumentsField("Input", valuesOf(like.input).map(pretty).join(",\n")),
      ...(kind === "activity" && ACTIVITY_FIELDS),
    },
    async run(answers, requestId) {
      const id = answers.text("id") || requestId;
      const type = { name: answers.text("type").trim() };
      const common = {
        identity,
        requestId,
        taskQueue: { name: answers.text("queue").trim() },
        input: answers.payloads("input"),
      };
      const { runId } = await (kind === "workflow"
        ? temporal<{ runId: string }>("StartWorkflowExecution", {
            ...common,
            workflowId: id,
            workflowType: type,
          })
        : temporal<{ runId: string }>("StartActivityExecution", {
            ...common,
            activityId: id,
            activityType: type,
            startToCloseTimeout: answers.span("timeout"),
            retryPolicy: { maximumAttempts: answers.number("attempts"), maximumInterval: "60s" },
          }));
      await navigate(executionPath(kind, id, runId));
      return "Started";
    },
  };
}
