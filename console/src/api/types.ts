// What several pages use of Temporal's messages, which leave out fields that are empty.

export type Kind = "activity" | "workflow";
/** Plain JSON values or, if any of them is not JSON, the long form. */
export type Payloads = unknown[] | { payloads?: unknown[] };

export const valuesOf = (given?: Payloads) =>
  Array.isArray(given) ? given : (given?.payloads ?? []);

/** A plain JSON value, or the long form. */
export type Payload = unknown;

export interface Failure {
  message?: string;
  stackTrace?: string;
  cause?: Failure;
  applicationFailureInfo?: { type?: string; nonRetryable?: boolean; details?: Payloads };
  timeoutFailureInfo?: { timeoutType?: string };
  canceledFailureInfo?: { details?: Payloads };
  terminatedFailureInfo?: object;
  serverFailureInfo?: object;
}

export interface RetryPolicy {
  initialInterval?: string;
  backoffCoefficient?: number;
  maximumInterval?: string;
  maximumAttempts?: number;
  nonRetryableErrorTypes?: string[];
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
  priority?: { priorityKey?: number; fairnessKey?: string };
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

export interface DescribeActivityExecutionResponse {
  info: ActivityInfo;
  input?: Payloads;
  inputNames?: string[];
  outcome?: { result?: Payloads; failure?: Failure; retryState?: string };
}
