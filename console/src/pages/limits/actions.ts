import { Eraser, PenLine, Plus } from "lucide-react";
import { perdure } from "../../api/client";
import { duration, spanMillis } from "../../lib/format";
import type { Action } from "../../ui/Actions";
import type { Answers, Fields } from "../../ui/Form";

export interface Load {
  running: number;
  waiting: number;
}

/** `LimitState` in perdure.protocol.limits. */
export interface Limit extends Load {
  name: string;
  concurrent: number | null;
  rate: number | null;
  perSeconds: number;
  setByOperator: boolean;
  busiestKeys: (Load & { key: string })[];
}

const ruleFields = (limit?: Limit): Fields => ({
  concurrent: {
    label: "Most at once",
    kind: "number",
    initial: limit?.concurrent?.toString(),
    placeholder: "No limit",
    hint: "0 holds all of them back. Running attempts finish.",
  },
  rate: {
    label: "Most starts",
    kind: "number",
    half: true,
    initial: limit?.rate?.toString(),
    placeholder: "No limit",
  },
  per: { label: "In any", half: true, initial: duration(1000 * (limit?.perSeconds ?? 1)) },
});

async function save(name: string, answers: Answers, old?: Limit) {
  const [concurrent, rate] = [answers.count("concurrent"), answers.count("rate")];
  // The server would take a rule without a number for an order to clear it.
  if (concurrent === null && rate === null) throw new Error("Give at least one of the numbers.");
  // The period is shown rounded, so it is read back only if it was edited.
  const perSeconds =
    old && !answers.changed("per") ? old.perSeconds : spanMillis(answers.span("per")) / 1000;
  await perdure("SetLimit", { name, concurrent, rate, perSeconds });
  return "Limit set";
}

export const setAction = (suggestions: string[]): Action => ({
  label: "Set a limit",
  icon: Plus,
  look: "primary",
  fields: {
    name: {
      label: "Name",
      required: true,
      suggestions,
      hint: "An activity type, or the name of a limit in the code.",
    },
    ...ruleFields(),
  },
  run: (answers) => save(answers.text("name").trim(), answers),
});

export const limitActions = (limit: Limit): (Action | false)[] => [
  limit.setByOperator && {
    label: "Clear",
    title: "Clear limit",
    icon: Eraser,
    look: "danger",
    explain: `The code's rule for ${limit.name} applies again. If it has none, all that waits may start at once.`,
    run: () => perdure("SetLimit", { name: limit.name }).then(() => "Limit cleared"),
  },
  {
    label: "Edit",
    title: "Edit limit",
    icon: PenLine,
    explain: `This rule for ${limit.name} takes the place of the code's, until it is cleared.`,
    fields: ruleFields(limit),
    run: (answers) => save(limit.name, answers, limit),
  },
];
