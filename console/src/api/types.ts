// What several pages use of the API's messages. Temporal's leave out fields that are empty.

export type Kind = "activity" | "workflow";
/** Plain JSON values or, if any of them is not JSON, the long form. */
export type Payloads = unknown[] | { payloads?: unknown[] };

export const valuesOf = (given?: Payloads) =>
  Array.isArray(given) ? given : (given?.payloads ?? []);

/** Why an open execution is not getting on. */
export interface Wait {
  kind: string;
  text: string;
}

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

export interface Execution {
  kind: Kind;
  id: string;
  runId: string;
  type: string;
  queue: string;
  status: string;
  createdAt: number;
  closedAt: number;
  wait: Wait | null;
  /** Of an activity that is a workflow's step. */
  workflow: { id: string; runId: string } | null;
}
