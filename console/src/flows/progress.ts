// A run's progress by step. Calls are read from its history, so they show with no worker alive.
// The other steps leave no events, and are asked of the workflow itself.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useRef } from "react";
import { temporal } from "../api/client";
import { enumWords } from "../lib/format";
import type { Progress } from "./marks";

export interface Execution {
  workflowId: string;
  runId: string;
}

interface Failure {
  message?: string;
  cause?: Failure;
  applicationFailureInfo?: { type?: string };
  activityFailureInfo?: object;
  childWorkflowExecutionFailureInfo?: object;
}

/** Those fields of any event's attributes that matter here. */
interface Attributes {
  activityId?: string;
  scheduledEventId?: string;
  initiatedEventId?: string;
  workflowExecution?: Execution;
  attempt?: number;
  input?: unknown[];
  result?: unknown[];
  failure?: Failure;
}

interface HistoryEvent {
  eventId: string;
  eventType: string;
  userMetadata?: { summary?: string };
}

export interface Described {
  workflowExecutionInfo: {
    type: { name: string };
    status: string;
    startTime: string;
    closeTime?: string;
    historyLength: string;
  };
  workflowExtendedInfo?: { resetRunId?: string };
  pendingActivities?: {
    activityId: string;
    state: string;
    attempt: number;
    lastFailure?: Failure;
  }[];
}

export interface Trace {
  steps: Record<string, { state: string; count: number; open: number; value: string }>;
  failedLine: number;
}

export function headline(failure?: Failure): string | undefined {
  const isWrapper = failure?.activityFailureInfo || failure?.childWorkflowExecutionFailureInfo;
  if (isWrapper && failure.cause) return headline(failure.cause);
  return (
    failure && [failure.applicationFailureInfo?.type, failure.message].filter(Boolean).join(": ")
  );
}

const ENDINGS: Record<string, string> = {
  COMPLETED: "Completed",
  FAILED: "Failed",
  TIMED_OUT: "Timed out",
  CANCELED: "Cancelled",
  TERMINATED: "Terminated",
};

interface Call extends Progress {
  step: string;
  activityId?: string;
}

/** What has been read of a history, which is fetched only once. */
class Story {
  calls = new Map<string, Call>(); // by the id of the event that began each
  inputs: unknown[] = [];
  ending?: Attributes;
  private length = 0;
  private token?: string;

  async readUpTo(length: number, execution: Execution) {
    while (this.length < length) {
      const page = await temporal<{
        history?: { events?: HistoryEvent[] };
        nextPageToken?: string;
      }>("GetWorkflowExecutionHistory", {
        execution,
        waitNewEvent: true,
        nextPageToken: this.token,
      });
      page.history?.events?.forEach((event) => this.take(event));
      if (!(this.token = page.nextPageToken)) return;
    }
  }

  private take(event: HistoryEvent) {
    if (Number(event.eventId) <= this.length) return;
    this.length = Number(event.eventId);
    const about = Object.entries(event).find(([key]) =>
      key.endsWith("Attributes"),
    )?.[1] as Attributes;
    const type = event.eventType.replace("EVENT_TYPE_", "");
    const ending = ENDINGS[/(?:TASK|EXECUTION)_(\w+)$/.exec(type)?.[1] ?? ""];
    const call = this.calls.get(about?.scheduledEventId ?? about?.initiatedEventId ?? "");
    if (type === "WORKFLOW_EXECUTION_STARTED") this.inputs = about.input ?? [];
    else if (type.startsWith("WORKFLOW_EXECUTION_") && ending) this.ending = about;
    else if (type === "ACTIVITY_TASK_SCHEDULED" || /^START_CHILD.*INITIATED$/.test(type)) {
      const call = { step: event.userMetadata?.summary ?? "", activityId: about.activityId };
      const input = JSON.stringify(about.input ?? []);
      this.calls.set(event.eventId, { ...call, status: "Running", count: 1, input });
    } else if (call) {
      const child = about.workflowExecution;
      if (child) call.child = { id: child.workflowId, run: child.runId };
      call.attempt = about.attempt ?? call.attempt;
      call.status = ending ?? call.status;
      if (ending)
        call.value = headline(about.failure) ?? JSON.stringify(about.result?.[0] ?? undefined);
    }
  }
}

export function useRun(execution: Execution) {
  const story = useRef(new Story()).current;
  return useQuery({
    queryKey: ["flow run", execution],
    async queryFn() {
      const described = await temporal<Described>("DescribeWorkflowExecution", { execution });
      await story.readUpTo(Number(described.workflowExecutionInfo.historyLength), execution);
      const calls = [...story.calls.values()].map((call) => ({ ...call }));
      return { ...described, calls, inputs: story.inputs, ending: story.ending };
    },
    refetchInterval: ({ state }) => (state.data?.workflowExecutionInfo.closeTime ? false : 400),
    gcTime: 0,
  });
}

export type Run = NonNullable<ReturnType<typeof useRun>["data"]>;

export const statusOf = (run: Run) => enumWords(run.workflowExecutionInfo.status, "STATUS");

/** It can change only when the history does. One question is open at a time. */
export function useTrace(execution: Execution, run: Run, hasWorker: boolean) {
  const length = run.workflowExecutionInfo.historyLength;
  const answer = useRef<{ length: string; trace?: Trace }>(undefined);
  return useQuery({
    queryKey: ["flow trace", execution],
    async queryFn() {
      if (answer.current?.length === length) return answer.current;
      const query = { queryType: "flow" };
      const reply = await temporal<{ queryResult?: Trace[] }>("QueryWorkflow", {
        execution,
        query,
      });
      return (answer.current = { length, trace: reply.queryResult?.[0] });
    },
    enabled: hasWorker,
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => (state.error ? 3000 : 400),
    gcTime: 0,
  }).data?.trace;
}

const STATES: Record<string, string> = {
  done: "Completed",
  waiting: "Running",
  failed: "Failed",
  cancelled: "Cancelled",
  handled: "Handled",
};

export function progressByStep(run: Run, trace?: Trace): Map<string, Progress> {
  const isOver = Boolean(run.workflowExecutionInfo.closeTime);
  const pending = new Map(run.pendingActivities?.map((one) => [one.activityId, one]));
  const byStep = new Map<string, Progress>();
  for (const call of run.calls) {
    const id = call.step;
    const now: Progress = { ...call };
    const open = call.status === "Running" && pending.get(call.activityId ?? "");
    if (open) {
      const isWaiting = open.state.endsWith("SCHEDULED");
      now.status = !isWaiting ? "Running" : open.attempt > 1 ? "Retrying" : "Queued";
      now.attempt = open.attempt;
      now.value = headline(open.lastFailure);
    }
    // Of a loop's calls, the node shows the most telling, and the most attempts of any.
    const before = byStep.get(id);
    const shown = before && weight(before, isOver) > weight(now, isOver) ? before : now;
    const failures = (before?.failures ?? 0) + Number(hasFailed(now));
    const attempt = Math.max(before?.attempt ?? 1, now.attempt ?? 1);
    byStep.set(id, { ...shown, attempt, failures, count: (before?.count ?? 0) + 1 });
  }
  const hasGoneOn = statusOf(run) === "Completed";
  for (const [id, { state, count, open, value }] of Object.entries(trace?.steps ?? {})) {
    const call = byStep.get(id);
    if (!call)
      byStep.set(id, { status: open ? "Running" : (STATES[state] ?? state), count, value });
    else if (hasFailed(call) && (state === "handled" || hasGoneOn)) call.status = "Handled";
  }
  for (const progress of byStep.values()) {
    if (isOver && !isEnded(progress)) progress.status = "Unfinished";
  }
  return byStep;
}

const isEnded = ({ status }: Progress) => !["Running", "Retrying", "Queued"].includes(status);
const hasFailed = ({ status }: Progress) => ["Failed", "Timed out"].includes(status);
const weight = (call: Progress, isOver: boolean) =>
  hasFailed(call) ? 2 : isEnded(call) ? 0 : isOver ? 1 : 3;
