import { Play } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";
import { perdure, randomId } from "../api/client";
import { Dialog } from "../ui/Dialog";
import { type Field, FieldInput } from "../ui/Form";
import { Notice } from "../ui/States";
import { runPath, typeWords } from "./api";
import type { Flow, Input } from "./model";
import { parseValue, showValue } from "./properties/FlowProperties";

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

interface RunDialogProps {
  flow: Flow;
  /** What will be run, in words. */
  note: string;
  /** Gives the version to run. */
  prepare: () => Promise<number>;
  onClose: () => void;
}

export function RunDialog({ flow, note, prepare, onClose }: RunDialogProps) {
  const navigate = useNavigate();
  const [requestId] = useState(randomId);
  const [error, setError] = useState("");
  const [isBusy, setBusy] = useState(false);
  const inputs = flow.inputs ?? [];

  async function start(form: FormData) {
    const given = inputs.map((input, n) => {
      const text = String(form.get(`input-${n}`));
      const isCleared = input.type === "string" && !text && input.default !== null;
      return [input.name, isCleared ? "" : parseValue(input, text)];
    });
    const { id, runId } = await perdure<{ id: string; runId: string }>("StartFlow", {
      name: flow.name,
      id: `${flow.name}-${requestId.slice(0, 10)}`,
      inputs: JSON.stringify(Object.fromEntries(given)),
      version: await prepare(),
      requestId,
    });
    await navigate(runPath(id, runId));
  }

  return (
    <Dialog title={`Run ${flow.name}`} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          setBusy(true);
          start(new FormData(event.currentTarget))
            .catch((refusal: Error) => setError(refusal.message))
            .finally(() => setBusy(false));
        }}
      >
        <div className="dialog-body">
          <p className="explain">{note}</p>
          {inputs.map((input, n) => (
            <FieldInput key={n} name={`input-${n}`} field={fieldOf(input)} />
          ))}
          {error && (
            <Notice tone="red" title="It has not started">
              {error}
            </Notice>
          )}
        </div>
        <footer>
          <button type="button" className="button" onClick={onClose}>
            Cancel
          </button>
          <button className="button primary" disabled={isBusy}>
            <Play /> Start
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
