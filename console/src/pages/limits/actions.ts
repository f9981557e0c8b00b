import { Eraser, PenLine, Plus } from "lucide-react";
import { perdure } from "../../api/client";
import type { LimitState } from "../../api/messages";
import { count } from "../../lib/format";
import { exactDuration } from "../../lib/quantities";
import type { Action } from "../../ui/Actions";
import { type Answers, durationField, type Fields, numberField } from "../../ui/Form";

export type Limit = LimitState;
export type Load = Pick<Limit, "running" | "waiting">;
type Rule = Pick<Limit, "concurrent" | "rate" | "perSeconds">;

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

export const ruleText = ({ concurrent, rate, perSeconds }: Rule) =>
  [
    concurrent !== null && `${count(concurrent)} at once`,
    rate !== null && `${count(rate)} in ${exactDuration(perSeconds)}`,
  ]
    .filter(Boolean)
    .join(", ");

const ruleIn = (answers: Answers): Rule => ({
  concurrent: answers.number("concurrent"),
  rate: answers.number("rate"),
  perSeconds: answers.number("per") ?? 1,
});

async function save(name: string, answers: Answers) {
  const rule = ruleIn(answers);
  // The server would take a rule without a number for an order to clear it.
  if (!ruleText(rule)) throw new Error("Give at least one of the numbers.");
  await perdure("SetLimit", { name, ...rule });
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
    replace: { label: "Replace the rule that this name has", kind: "check" },
  },
  async run(answers) {
    const name = answers.text("name").trim();
    const { entries } = await perdure<{ entries: Limit[] }>("ListLimits", { withUnused: true });
    const old = entries.filter((limit) => limit.name === name).map(ruleText)[0];
    if (old && old !== ruleText(ruleIn(answers)) && !answers.checked("replace")) {
      throw new Error(`The rule for ${name} is now ${old}. Tick the box to replace all of it.`);
    }
    return save(name, answers);
  },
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
