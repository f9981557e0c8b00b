// From events and attempt logs to the timeline's lanes: one a step, with a segment an attempt.

import type { Notes, Step, WorkflowInspection } from "../../api/messages";
import { type Failure, type Payloads, valuesOf } from "../../api/types";
import { duration, millis, spanMillis, words } from "../../lib/format";
import { type Tone, toneOf } from "../../ui/Badge";
import { headline } from "../../ui/Failure";
import type { EventLink, HistoryEvent } from "./history";

export interface Segment {
  from: number;
  to?: number;
  tone: Tone;
  label: string;
}

export interface Lane {
  /** Of the event that began it. */
  id: number;
  kind: "activity" | "timer" | "child" | "operation" | "signal" | "update" | "marker" | "trouble";
  name: string;
  summary?: string;
  status: string;
  from: number;
  to?: number;
  segments: Segment[];
  attempt: number;
  error?: string;
  input?: Payloads;
  inputNames?: string[];
  result?: Payloads;
  failure?: Failure;
  activityId?: string;
  child?: { workflowId: string; runId?: string };
  /** What does an operation's work. */
  handler?: EventLink;
  /** When the last attempt began. */
  startedAt?: number;
}

export interface PendingOperation {
  scheduledEventId: string;
  attempt?: number;
  lastAttemptFailure?: Failure;
  blockedReason?: string;
}

type Opening = Pick<Lane, "kind" | "name"> & Partial<Lane>;

const alone = (value: unknown) => (value === undefined ? undefined : [value]);

function opening({ name: event, about, at }: HistoryEvent): Opening | undefined {
  const { input } = about;
  const instant = (status: string) => ({ status, to: at });
  switch (event) {
    case "Activity task scheduled": {
      const name = about.activityType?.name ?? "";
      return { kind: "activity", name, input, activityId: about.activityId, status: "Queued" };
    }
    case "Timer started": {
      const name = `Sleep ${duration(spanMillis(about.startToFireTimeout))}`;
      return { kind: "timer", name, startedAt: at, status: "Waiting" };
    }
    case "Start child workflow execution initiated": {
      const child = { workflowId: about.workflowId ?? "" };
      return { kind: "child", name: about.workflowType?.name ?? "", input, child };
    }
    case "Nexus operation scheduled": {
      const name = `${about.endpoint}/${about.service}/${about.operation}`;
      return { kind: "operation", name, input: alone(input), startedAt: at, status: "Queued" };
    }
    case "Workflow execution update accepted": {
      const { name = "", args } = about.acceptedRequest?.input ?? {};
      return { kind: "update", name, input: args, startedAt: at };
    }
    case "Workflow execution signaled":
      return { kind: "signal", name: about.signalName ?? "", input, ...instant("Received") };
    case "Marker recorded": {
      // A local activity's marker. Perdure's SDK and Temporal's name these fields differently.
      const { markerName = "", details = {}, failure } = about;
      const data = Object(valuesOf(details.data)[0]);
      const name = data.name ?? data.activity_type ?? data.ActivityType;
      const marker = {
        kind: "marker",
        failure,
        ...instant(failure ? "Failed" : "Completed"),
      } as const;
      if (typeof name !== "string") return { ...marker, name: markerName, result: [details] };
      const attempt = Number(data.attempt ?? 1);
      return { ...marker, name, attempt, input: details.input, result: details.result };
    }
    case "Workflow task failed":
      return { kind: "trouble", name: event, failure: about.failure, ...instant("Failed") };
    case "Workflow execution cancel requested":
      return { kind: "signal", name: "Cancel requested", ...instant("Received") };
  }
  return undefined;
}

const FOLLOWING =
  /^(?:Activity task|Timer|Nexus operation|(?:Start c|C)hild workflow execution|Workflow execution update) (started|completed|fired|failed|timed out|canceled|terminated)$/;

function follow(lanes: Map<number, Lane>, { name, about, at, links }: HistoryEvent) {
  const verb = FOLLOWING.exec(name)?.[1];
  const first = about.scheduledEventId ?? about.initiatedEventId ?? about.acceptedEventId;
  const lane = lanes.get(Number(first ?? about.startedEventId));
  if (!verb || !lane) return;
  const isOperation = lane.kind === "operation";
  if (isOperation) lane.handler ??= links?.find((link) => link.workflowEvent ?? link.activity);
  if (verb === "started") {
    if (isOperation) lane.status = "Running";
    lane.startedAt = at;
    lane.attempt = about.attempt ?? 1;
    lane.child = about.workflowExecution;
    return;
  }
  lane.to = at;
  lane.result = isOperation ? alone(about.result) : (about.result ?? about.outcome?.success);
  lane.failure = about.failure ?? about.outcome?.failure;
  lane.status = about.outcome?.failure ? "Failed" : words(verb);
}

function addAttempts(lane: Lane, step: Step) {
  lane.attempt = step.attempt;
  lane.error = step.error;
  lane.segments = step.failed.map(([attempt, from, to]) => ({
    from: millis(from || to),
    to: millis(to),
    tone: "red",
    label: `Attempt ${attempt} failed`,
  }));
  if (lane.to !== undefined) return;
  lane.startedAt = step.startedAt ? millis(step.startedAt) : undefined;
  const waiting = step.isFailing ? "Failing" : "Queued";
  lane.status = { SCHEDULED: waiting, STARTED: "Running" }[step.phase] ?? words(step.phase);
}

function markSignals(lanes: Map<number, Lane>, { droppedSignals, unreadSignals }: Notes) {
  for (const { reason, eventIds } of droppedSignals) {
    const failure = { message: reason };
    for (const id of eventIds) Object.assign(lanes.get(id) ?? {}, { status: "Dropped", failure });
  }
  const received = [...lanes.values()].filter((lane) => lane.status === "Received");
  for (const [name, count] of Object.entries(unreadSignals)) {
    const latest = received.filter((lane) => lane.name === name).slice(-count);
    for (const lane of latest) lane.status = "Unread";
  }
}

export function lanesOf(
  events: HistoryEvent[],
  inspection?: WorkflowInspection,
  closedAt?: number,
  operations: PendingOperation[] = [],
): Lane[] {
  const lanes = new Map<number, Lane>();
  for (const event of events) {
    const { id, at: from, summary } = event;
    const begun = opening(event);
    const opened = begun && { ...begun, inputNames: event.about.inputNames };
    if (opened)
      lanes.set(id, { id, from, summary, status: "Running", segments: [], attempt: 1, ...opened });
    else follow(lanes, event);
  }
  if (inspection) markSignals(lanes, inspection.notes);
  for (const step of inspection?.steps ?? []) {
    const lane = lanes.get(step.eventId);
    if (lane) addAttempts(lane, step);
  }
  for (const { scheduledEventId, attempt, lastAttemptFailure, blockedReason } of operations) {
    const lane = lanes.get(Number(scheduledEventId));
    if (lane?.status !== "Queued") continue;
    lane.attempt = attempt ?? 1;
    lane.error = blockedReason ?? (lastAttemptFailure && headline(lastAttemptFailure));
    if (lane.error) lane.status = "Failing";
  }
  for (const lane of lanes.values()) {
    if (lane.to === undefined && closedAt)
      Object.assign(lane, { to: closedAt, status: "Left open" });
    if (lane.failure) lane.error = headline(lane.failure);
    else if (["Failed", "Timed out", "Terminated"].includes(lane.status)) lane.error = lane.status;
    const { startedAt: from, to, status, attempt, kind } = lane;
    const label = kind === "activity" ? `Attempt ${attempt}: ${status.toLowerCase()}` : status;
    if (from !== undefined) lane.segments.push({ from, to, tone: toneOf(status), label });
  }
  return [...lanes.values()];
}
