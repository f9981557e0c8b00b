// Fields described as data, and the typed values that come back from them.

import { useId } from "react";
import type { Payloads } from "../api/types";
import { parseSpan } from "../lib/format";
import { parseArguments } from "../lib/json";

export interface Field {
  label: string;
  kind?: "text" | "json" | "check" | "number";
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

/** The readers throw an error that names the field. */
export class Answers {
  constructor(
    private fields: Fields = {},
    private form = new FormData(),
  ) {}
  text = (name: string) => String(this.form.get(name) ?? "");
  checked = (name: string) => this.form.has(name);
  changed = (name: string) => this.text(name) !== (this.fields[name]?.initial ?? "");
  /** A whole number, or null if the field is empty. */
  count(name: string): number | null {
    const text = this.text(name);
    if (text && !Number.isSafeInteger(+text)) {
      throw new Error(`${this.label(name)} must be a whole number.`);
    }
    return text ? +text : null;
  }
  span = (name: string) => parseSpan(this.text(name), this.label(name));
  payloads = (name: string): Payloads => parseArguments(this.text(name), this.label(name));
  private label = (name: string) => this.fields[name]?.label ?? name;
}

export function FieldInput({ name, field }: { name: string; field: Field }) {
  const id = useId();
  const { label, kind, initial, hint, placeholder, required, options, suggestions } = field;
  if (kind === "check") {
    return (
      <label className="check">
        <input type="checkbox" name={name} defaultChecked={Boolean(initial)} />
        {label}
      </label>
    );
  }
  const common = { id, name, required, defaultValue: initial, "aria-describedby": `${id}-hint` };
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
      ) : kind === "json" ? (
        <textarea {...common} placeholder={placeholder} rows={4} spellCheck={false} />
      ) : (
        <input
          {...common}
          {...(kind === "number" && { type: "number", min: 0, step: "any" })}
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
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export const argumentsField = (label: string, initial?: string): Field => ({
  label,
  initial,
  kind: "json",
  placeholder: '"text", 42, {"key": true}',
  hint: "JSON. Put commas between several values.",
});

export const reasonField: Field = { label: "Reason", placeholder: "Optional, and kept on record" };
