// Fields described as data, and the typed values that come back from them.

import { useId, useState } from "react";
import { type Payloads, valuesOf } from "../api/types";
import { parseArguments, pretty } from "../lib/json";
import { type Bounds, exactDuration, parseDuration, parseNumber } from "../lib/quantities";

/** Bounds apply to a number. */
export interface Field extends Bounds {
  label: string;
  kind?: "text" | "json" | "check" | "number" | "duration";
  initial?: string;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** Takes half of the dialog's width. */
  half?: boolean;
  /** Labels by value, which make it a drop-down list. */
  options?: [string, string][];
  suggestions?: string[];
}

export type Fields = Record<string, Field>;

/** A number, or a duration in seconds. Null for an empty field, or one of another kind. */
function quantity(field: Field | undefined, text: string): number | null {
  if (!text.trim()) return null;
  if (field?.kind === "duration") return parseDuration(text);
  return field?.kind === "number" ? parseNumber(text, { least: 0, ...field }) : null;
}

export class Answers {
  constructor(
    private fields: Fields = {},
    private form = new FormData(),
  ) {}
  text = (name: string) => String(this.form.get(name) ?? "");
  checked = (name: string) => this.form.has(name);
  changed = (name: string) => this.text(name) !== (this.fields[name]?.initial ?? "");
  /** Seconds, for a duration. Null if the field is empty. */
  number = (name: string) => quantity(this.fields[name], this.text(name));
  /** A duration as Temporal's messages take it. An empty field is zero. */
  span = (name: string) => `${(this.number(name) ?? 0).toFixed(6)}s`;
  /** Throws an error that names the field. */
  payloads = (name: string) => parseArguments(this.text(name), this.fields[name]?.label ?? name);
}

/** A form is not submitted while one of its numbers or durations is unclear. */
export function FieldInput({ name, field }: { name: string; field: Field }) {
  const id = useId();
  const [problem, setProblem] = useState("");
  const [reading, setReading] = useState("");
  const { label, kind, initial, hint, placeholder, required, options, suggestions } = field;
  if (kind === "check") {
    return (
      <label className="check">
        <input type="checkbox" name={name} defaultChecked={Boolean(initial)} />
        {label}
      </label>
    );
  }
  function check(input: HTMLInputElement) {
    let [problem, reading] = ["", ""];
    try {
      const value = quantity(field, input.value);
      if (kind === "duration" && value !== null) reading = exactDuration(value);
    } catch (error) {
      problem = (error as Error).message;
    }
    input.setCustomValidity(problem);
    setProblem(problem);
    setReading(reading && reading !== input.value.trim() ? `Read as ${reading}.` : "");
  }
  const common = { id, name, required, defaultValue: initial, "aria-describedby": `${id}-hint` };
  const note = problem || reading || hint;
  return (
    <div className={field.half ? "field half" : "field"}>
      <label htmlFor={id}>{label}</label>
      {options ? (
        <select {...common}>
          {options.map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      ) : kind === "json" || initial?.includes("\n") ? (
        <textarea {...common} placeholder={placeholder} rows={4} spellCheck={false} />
      ) : (
        <input
          {...common}
          aria-invalid={Boolean(problem)}
          onChange={(event) => check(event.target)}
          placeholder={placeholder}
          list={suggestions && `${id}-list`}
          autoComplete="off"
          spellCheck={false}
        />
      )}
      <datalist id={`${id}-list`}>
        {suggestions?.map((value) => (
          <option key={value} value={value} />
        ))}
      </datalist>
      {note && (
        <small id={`${id}-hint`} className={problem ? "red refusal" : undefined}>
          {note}
        </small>
      )}
    </div>
  );
}

const EDITS = " One that you change is sent as the plain JSON that you see.";

export const argumentsField = (label: string, values?: Payloads): Field => ({
  label,
  initial: valuesOf(values).map(pretty).join(",\n"),
  kind: "json",
  placeholder: '"text", 42, {"key": true}',
  hint: `JSON. Put commas between several values.${values ? EDITS : ""}`,
});

/** Half as wide as the dialog, like `numberField`. Zero is shown as empty. */
export const durationField = (label: string, seconds = 0, more?: Partial<Field>): Field => ({
  label,
  kind: "duration",
  initial: seconds ? exactDuration(seconds) : "",
  half: true,
  ...more,
});

export const numberField = (
  label: string,
  value?: number | null,
  more?: Partial<Field>,
): Field => ({
  label,
  kind: "number",
  initial: String(value ?? ""),
  half: true,
  ...more,
});

export const reasonField: Field = { label: "Reason", placeholder: "Optional, and kept on record" };
