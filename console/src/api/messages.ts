// Made from the Python messages by `python -m console.generate_types`. Do not edit.

import type { DescribeActivityExecutionResponse, Failure, Payload } from "./types";

export interface Wait {
  kind: string;
  text: string;
}

export interface Owner {
  key: number;
  id: string;
  runId: string;
  type: string;
}

export interface Execution {
  kind: "activity" | "workflow";
  id: string;
  runId: string;
  type: string;
  queue: string;
  status: string;
  createdAt: number;
  closedAt: number;
  wait: Wait | null;
  workflow: Owner | null;
}

export interface Executions {
  entries: Array<Execution>;
  nextPageToken: string;
}

export interface Trend {
  closed: Array<number>;
  failed: Array<number>;
  open: Array<number>;
}

export interface Trends {
  beginsAt: number;
  bucketSeconds: number;
  activities: Trend;
  workflows: Trend;
}

export interface Example {
  kind: "activity" | "workflow";
  id: string;
  runId: string;
  workflowId: string;
  attempt: number;
  createdAt: number;
}

export interface Problem {
  kind: string;
  subject: string;
  text: string;
  count: number;
  examples: Array<Example>;
  errorGroup: string;
  filter: string;
}

export interface QueueHealth {
  name: string;
  kind: "activity" | "workflow";
  waiting: number;
  oldestAt: number;
  workers: Array<string>;
  names: Array<string>;
  rate: number | null;
}

export interface Health {
  problems: Array<Problem>;
  queues: Array<QueueHealth>;
}

export interface Attempt {
  key: [number, number];
  attempt: number;
  worker: string;
  startedAt: number;
  endedAt: number;
  failure: Failure | null;
}

export interface ActivityInspection {
  description: DescribeActivityExecutionResponse;
  attempts: Array<Attempt>;
  workflow: Owner | null;
  wait: Wait | null;
  nextRunId: string;
  hasStreams: boolean;
}

export interface Step {
  eventId: number;
  phase: string;
  attempt: number;
  startedAt: number;
  error: string;
  failed: Array<[number, number, number]>;
  isFailing: boolean;
}

export interface Dropped {
  name: string;
  reason: string;
  eventIds: Array<number>;
}

export interface Notes {
  unreadSignals: Record<string, number>;
  droppedSignals: Array<Dropped>;
  warning: string;
  wait: Wait | null;
  build: string;
  pinnedTo: string;
}

export interface MapProgress {
  number: number;
  name: string;
  total: number;
  done: number;
  failed: number;
  failures: Array<[number, string, string]>;
  isOver: boolean;
  isFolded: boolean;
}

export interface WorkflowInspection {
  steps: Array<Step>;
  wait: Wait | null;
  failure: Failure | null;
  notes: Notes;
  isAtLimit: boolean;
  maps: Array<MapProgress>;
  hasStreams: boolean;
}

export interface Storage {
  bytes: number;
  parts: Record<string, number>;
}

export interface Chunks {
  stream: string;
  offset: number;
  at: number;
  source: string;
  attempt: number;
  values: Array<Payload>;
}

export interface StreamPage {
  runId: string;
  after: Record<string, number>;
  entries: Array<Chunks>;
  hasMore: boolean;
  isOver: boolean;
}

export interface KeyLoad {
  key: string;
  running: number;
  waiting: number;
}

export interface LimitState {
  name: string;
  concurrent: number | null;
  rate: number | null;
  perSeconds: number;
  setByOperator: boolean;
  running: number;
  waiting: number;
  busiestKeys: Array<KeyLoad>;
  used: number;
  heldUntil: number;
}

export interface Limits {
  entries: Array<LimitState>;
}

export interface FlowSummary {
  name: string;
  description: string;
  revision: number;
  version: number;
  isChanged: boolean;
  updatedAt: number;
}

export interface Flows {
  entries: Array<FlowSummary>;
}

export interface BuildInfo {
  name: string;
  createdAt: number;
  workers: number;
  openRuns: number;
  queues: Array<string>;
  isNative: boolean;
  isCurrent: boolean;
  isPromoted: boolean;
  percent: number | null;
  isRetiring: boolean;
  isSoleWorker: boolean;
}

export interface Builds {
  entries: Array<BuildInfo>;
}

export interface HeldRun {
  id: string;
  runId: string;
  type: string;
  isPinned: boolean;
  refusedBy: string;
  failure: Failure | null;
}

export interface HeldRuns {
  entries: Array<HeldRun>;
}

export interface WorkerQueue {
  name: string;
  activities: Array<string>;
  workflows: Array<string>;
  usedSlots: number;
  slots: number;
}

export interface WorkerInfo {
  key: string;
  identity: string;
  build: string;
  sdk: string;
  startedAt: number;
  seenAt: number;
  queues: Array<WorkerQueue>;
}

export interface Workers {
  entries: Array<WorkerInfo>;
}
