// The flow document, as `perdure flow schema` defines it. A field at its default may be absent.

export interface Retry {
  firstInterval?: number;
  maxInterval?: number;
  backoff?: number;
  timeout?: number;
  /** Null is no limit. */
  maxAttempts?: number | null;
  nonRetryable?: string[];
}

export interface Handler {
  then?: "fail" | "default" | "branch";
  default?: string;
  error?: string;
  steps?: Step[];
}

export type Kind =
  | "call"
  | "await"
  | "child"
  | "assign"
  | "if"
  | "forEach"
  | "while"
  | "parallel"
  | "timer"
  | "signal"
  | "try"
  | "fail"
  | "return";

export type TextField =
  | "label"
  | "description"
  | "activity"
  | "flow"
  | "handle"
  | "queue"
  | "into"
  | "variable"
  | "value"
  | "condition"
  | "items"
  | "item"
  | "collect"
  | "seconds"
  | "signal"
  | "timeout"
  | "error"
  | "message"
  | "errorType";

/** The fields of every kind of step. */
export interface Step extends Partial<Record<TextField, string>> {
  type: Kind;
  id: string;
  comment?: boolean;
  mode?: "sequential" | "async" | "one" | "all" | "any";
  input?: Record<string, string>;
  output?: Record<string, string>;
  external?: boolean;
  local?: boolean;
  retry?: Retry;
  onError?: Handler;
  version?: number;
  startToClose?: number;
  scheduleToStart?: number;
  heartbeat?: number;
  concurrency?: number;
  handles?: string[];
  errors?: string[];
  steps?: Step[];
  then?: Step[];
  else?: Step[];
  catch?: Step[];
  onTimeout?: Step[];
  lanes?: Step[][];
}

export interface Input {
  name: string;
  type?: string;
  description?: string;
  default?: unknown;
}

export interface Flow {
  format: 1;
  name: string;
  description?: string;
  inputs?: Input[];
  steps?: Step[];
}

export interface Branch {
  /** Where in its step it is: a field, "onError", or a lane's number. */
  key: string;
  label: string;
  steps: Step[];
}

export const NO_STEPS: Step[] = [];

export function branchesOf(step: Step): Branch[] {
  const branch = (key: string, label: string, steps = NO_STEPS) => ({ key, label, steps });
  switch (step.type) {
    case "if":
      return [branch("then", "Then", step.then), branch("else", "Else", step.else)];
    case "forEach":
      return [branch("steps", `Each ${step.item ?? "item"}`, step.steps)];
    case "while":
      return [branch("steps", "Repeat", step.steps)];
    case "try":
      return [branch("steps", "Try", step.steps), branch("catch", "Catch", step.catch)];
    case "parallel":
      return (step.lanes ?? []).map((lane, n) => branch(`${n}`, `Lane ${n + 1}`, lane));
    case "signal":
      return step.timeout?.trim() || step.onTimeout?.length
        ? [branch("onTimeout", "On timeout", step.onTimeout)]
        : [];
    default:
      return step.onError?.then === "branch" || step.onError?.steps?.length
        ? [branch("onError", "On failure", step.onError.steps)]
        : [];
  }
}

export function withBranch(step: Step, key: string, steps: Step[]): Step {
  if (key === "onError") return { ...step, onError: { ...step.onError, steps } };
  if (step.type === "parallel") return { ...step, lanes: step.lanes?.with(Number(key), steps) };
  return { ...step, [key]: steps };
}

export const allSteps = (steps = NO_STEPS): Step[] =>
  steps.flatMap((step) => [step, ...branchesOf(step).flatMap((branch) => allSteps(branch.steps))]);
