// The messages of perdure.protocol.insight.

import type { Failure, Kind, Payloads, RetryPolicy, Wait } from "./types";

export type Trend = Record<"closed" | "failed" | "open", number[]>;

export interface Trends {
  beginsAt: number;
  bucketSeconds: number;
  activities: Trend;
  workflows: Trend;
}

export interface QueueHealth {
  name: string;
  kind: Kind;
  waiting: number;
  oldestAt: number;
  workers: string[];
  names: string[];
  rate: number | null;
}

export interface Example {
  kind: Kind;
  id: string;
  runId: string;
  workflowId: string;
  attempt: number;
  createdAt: number;
}

export interface Problem {
  /** As in `Wait`, or "failed" or "damaged". */
  kind: string;
  subject: string;
  text: string;
  count: number;
  examples: Example[];
  /** For an error group, it lists exactly the members. */
  filter: string;
}

export interface Health {
  problems: Problem[];
  queues: QueueHealth[];
}

export interface Attempt {
  key: [activity: number, number: number];
  attempt: number;
  worker: string;
  startedAt: number;
  endedAt: number;
  failure: Failure | null;
}

export type Timeout =
  `${"startToClose" | "scheduleToClose" | "scheduleToStart" | "heartbeat"}Timeout`;

export interface ActivityInfo extends Partial<Record<Timeout, string>> {
  activityId: string;
  runId: string;
  activityType: { name: string };
  status: string;
  runState?: string;
  taskQueue: string;
  attempt: number;
  retryPolicy?: RetryPolicy;
  priority?: { priorityKey?: number };
  scheduleTime: string;
  closeTime?: string;
  expirationTime?: string;
  lastStartedTime?: string;
  lastHeartbeatTime?: string;
  nextAttemptScheduleTime?: string;
  lastWorkerIdentity?: string;
  heartbeatDetails?: Payloads;
  totalHeartbeatCount?: string;
  searchAttributes?: { indexedFields?: Record<string, unknown> };
}

export interface ActivityInspection {
  description: {
    info: ActivityInfo;
    input?: Payloads;
    outcome?: { result?: Payloads; failure?: Failure; retryState?: string };
  };
  attempts: Attempt[];
  workflow: { id: string; runId: string; type: string } | null;
  wait: Wait | null;
  nextRunId: string;
}

export interface Step {
  eventId: number;
  phase: string;
  attempt: number;
  startedAt: number;
  error: string;
  failed: [attempt: number, startedAt: number, endedAt: number][];
  isFailing: boolean;
}

export interface Notes {
  unreadSignals: Record<string, number>;
  droppedSignals: { name: string; reason: string; eventIds: number[] }[];
  warning: string;
}

export interface WorkflowInspection {
  steps: Step[];
  wait: Wait | null;
  failure: Failure | null;
  notes: Notes;
  isAtLimit: boolean;
}
