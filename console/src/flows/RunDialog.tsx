import { Play } from "lucide-react";
import { useNavigate } from "react-router";
import { perdure } from "../api/client";
import { type Action, ActionDialog } from "../ui/Actions";
import type { Answers, Field } from "../ui/Form";
import { runPath, typeWords } from "./api";
import type { Flow, Input } from "./model";
import { parseInput, showValue } from "./properties/FlowProperties";

function fieldOf(input: Input): Field {
  const { name, type = "any", description } = input;
  const field = { label: name, initial: showValue(input, input.default) };
  if (type === "boolean") {
    const options = ["false", "true"].map((value): [string, string] => [value, value]);
    return { ...field, hint: description, options };
  }
  return {
    ...field,
    kind: type === "array" || type === "object" ? "json" : "text",
    required: input.default === undefined,
    hint: description || typeWords({ type }),
  };
}

function valueOf(input: Input, answers: Answers) {
  const text = answers.text(input.name);
  if (!answers.changed(input.name) && input.default !== undefined) return input.default;
  return input.type === "string" ? text : parseInput(input, text);
}

interface RunDialogProps {
  flow: Flow;
  /** Gives the version that is the flow as shown. */
  publish: () => Promise<{ version: number }>;
  onClose: () => void;
}

export function RunDialog({ flow, publish, onClose }: RunDialogProps) {
  const navigate = useNavigate();
  const inputs = flow.inputs ?? [];
  const action: Action = {
    label: `Run ${flow.name}`,
    icon: Play,
    explain:
      "This runs the flow as you see it. If that, or anything that it calls, differs from the latest version, it is published first.",
    fields: Object.fromEntries(inputs.map((input) => [input.name, fieldOf(input)])),
    async run(answers, requestId) {
      const given = inputs.map((input) => [input.name, valueOf(input, answers)]);
      const { id, runId } = await perdure<{ id: string; runId: string }>("StartFlow", {
        name: flow.name,
        id: `${flow.name}-${requestId.slice(0, 10)}`,
        inputs: JSON.stringify(Object.fromEntries(given)),
        version: (await publish()).version,
        requestId,
      });
      await navigate(runPath(id, runId));
      return null;
    },
  };
  return <ActionDialog action={action} onClose={onClose} />;
}
