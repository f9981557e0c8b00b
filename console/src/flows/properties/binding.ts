import type { Catalogue } from "../api";
import type { Step } from "../model";

export interface StepProps {
  step: Step;
  /** What each of its fields held before it was last changed. */
  former: Partial<Step>;
  catalogue?: Catalogue;
  /** Changes with the same topic undo as one. */
  change: (changes: Partial<Step>, topic?: string) => void;
}

/** The props that tie a control to one field of the step. */
export const binder =
  ({ step, change }: StepProps) =>
  <K extends keyof Step>(key: K) => ({
    field: key,
    value: step[key],
    onChange: (value: Step[K]) => change({ [key]: value }, key),
  });
