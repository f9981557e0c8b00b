import { Eraser, PenLine, Plus } from "lucide-react";
import { perdure } from "../../api/client";
import type { Action } from "../../ui/Actions";
import { type Answers, durationField, type Fields, numberField } from "../../ui/Form";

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
  concurrent: numberField("Most at once", limit?.concurrent, {
    whole: true,
    half: false,
    placeholder: "No limit",
    hint: "0 holds all of them back. Running attempts finish.",
  }),
  rate: numberField("Most starts", limit?.rate, { whole: true, placeholder: "No limit" }),
  per: durationField("In any", limit?.perSeconds ?? 1, { required: true }),
});

async function save(name: string, answers: Answers) {
  const [concurrent, rate] = [answers.number("concurrent"), answers.number("rate")];
  // The server would take a rule without a number for an order to clear it.
  if (concurrent === null && rate === null) throw new Error("Give at least one of the numbers.");
  await perdure("SetLimit", { name, concurrent, rate, perSeconds: answers.number("per") });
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
    run: (answers) => save(limit.name, answers),
  },
];
