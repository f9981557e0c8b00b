import { Plus, X } from "lucide-react";
import { parseValue } from "../../lib/json";
import type { Flow, Input } from "../model";
import { Field, Parsed, Problems, Prose, Section, Text } from "./fields";

const TYPES = {
  string: "Text",
  integer: "Whole number",
  number: "Number",
  boolean: "True or false",
  array: "List",
  object: "Object",
  any: "Any",
};

export const showValue = ({ type }: Input, value: unknown) =>
  type === "string" && typeof value === "string" ? value : (JSON.stringify(value) ?? "");

/** Text is taken as it is typed, and anything else as JSON. Nothing typed is undefined. */
export function parseInput({ type = "any", name }: Input, text: string): unknown {
  if (!text || type === "string") return text || undefined;
  try {
    return parseValue(text);
  } catch {
    if (type === "any") return text;
    const example = { array: '["a", "b"]', object: '{"a": 1}', boolean: "true" }[type] ?? "3";
    throw new Error(`Write ${name} as JSON, such as ${example}`);
  }
}

interface FlowProps {
  flow: Flow;
  change: (changes: Partial<Flow>, topic?: string) => void;
}

export function FlowProperties({ flow, change }: FlowProps) {
  const inputs = flow.inputs ?? [];
  const row = (input: Input, n: number) => {
    const bind = <K extends keyof Input>(key: K) => ({
      field: `inputs.${n}.${key}`,
      value: input[key],
      onChange: (value: Input[K]) =>
        change({ inputs: inputs.with(n, { ...input, [key]: value }) }, `${n}.${key}`),
    });
    return (
      <div key={n} className="flow-input flow-pair">
        <Text isCode label="Name" {...bind("name")} />
        <Field label="Type">
          {(attributes) => (
            <select
              {...attributes}
              value={input.type ?? "any"}
              onChange={(event) => bind("type").onChange(event.target.value)}
            >
              {Object.entries(TYPES).map(([type, words]) => (
                <option key={type} value={type}>
                  {words}
                </option>
              ))}
            </select>
          )}
        </Field>
        <Text label="Hint" {...bind("description")} />
        <Parsed
          label="Default"
          placeholder="None: it is required"
          show={(value) => showValue(input, value)}
          parse={(text) => parseInput(input, text)}
          {...bind("default")}
        />
        <button
          className="icon-button"
          aria-label={`Remove ${input.name}`}
          onClick={() => change({ inputs: inputs.toSpliced(n, 1) })}
        >
          <X />
        </button>
      </div>
    );
  };
  return (
    <>
      <section className="flow-section">
        <Problems field="" />
        <Prose
          label="Description"
          field="description"
          value={flow.description}
          onChange={(description) => change({ description }, "description")}
        />
      </section>
      <Section title="Inputs">
        {inputs.map(row)}
        <button
          className="link row"
          onClick={() => change({ inputs: [...inputs, { name: "", type: "string" }] })}
        >
          <Plus /> Add input
        </button>
      </Section>
    </>
  );
}
