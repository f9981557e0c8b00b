// The controls of the properties. Each shows the problems of the document's field that it edits.

import { createContext, type ReactNode, use, useId, useState } from "react";
import { capital } from "../../lib/format";
import { exactDuration, parseDuration, parseNumber } from "../../lib/quantities";
import { Tabs } from "../../ui/Page";
import type { Problem, Variable } from "../api";

export const FormContext = createContext({
  problems: [] as Problem[],
  variables: [] as Variable[],
});

export interface Labelled {
  label: string;
  /** Its path in the document, as problems name it. */
  field?: string;
  hint?: ReactNode;
  placeholder?: string;
}

export interface Control<T> extends Labelled {
  value: T | undefined;
  onChange: (value: T) => void;
}

export function Problems({ field }: { field?: string }) {
  const own = use(FormContext).problems.filter((problem) => problem.field === field);
  return own.map(({ message, isWarning }) => (
    <small key={message} className={`flow-problem ${isWarning ? "amber" : "red"}`}>
      {capital(message)}
    </small>
  ));
}

type Attributes = { id: string; "aria-invalid": boolean; "aria-describedby": string };

export function Field(props: Labelled & { children: (attributes: Attributes) => ReactNode }) {
  const id = useId();
  const { problems } = use(FormContext);
  const isBad = problems.some(({ field, isWarning }) => field === props.field && !isWarning);
  return (
    <div className="field">
      <label htmlFor={id}>{props.label}</label>
      {props.children({ id, "aria-invalid": isBad, "aria-describedby": `${id}-about` })}
      <div id={`${id}-about`}>
        <Problems field={props.field} />
        {props.hint && <small>{props.hint}</small>}
      </div>
    </div>
  );
}

export function Text(props: Control<string> & { options?: string[]; isCode?: boolean }) {
  const list = useId();
  return (
    <Field {...props}>
      {(attributes) => (
        <>
          <input
            {...attributes}
            className={props.isCode ? "mono" : undefined}
            value={props.value ?? ""}
            placeholder={props.placeholder}
            list={props.options && list}
            autoComplete="off"
            spellCheck={false}
            onChange={(event) => props.onChange(event.target.value)}
          />
          {props.options && (
            <datalist id={list}>
              {[...new Set(props.options)].map((option) => (
                <option key={option} value={option} />
              ))}
            </datalist>
          )}
        </>
      )}
    </Field>
  );
}

export const Prose = (props: Control<string>) => (
  <Field {...props}>
    {(attributes) => (
      <textarea
        {...attributes}
        className="flow-prose"
        rows={1}
        value={props.value ?? ""}
        onChange={(event) => props.onChange(event.target.value)}
      />
    )}
  </Field>
);

interface ParsedProps<T> extends Labelled {
  value: T;
  onChange: (value: T) => void;
  show: (value: T) => string;
  /** Throws while the text means nothing. */
  parse: (text: string) => T;
}

/**
 * What is being typed, such as "1." or "a, ", stays as it is until the focus leaves. Text that means
 * nothing stays after that too, and the value is then what it was before the typing began.
 */
export function Parsed<T>({ value, onChange, show, parse, ...labelled }: ParsedProps<T>) {
  const [typed, setTyped] = useState<{ text: string; before: T; error?: string }>();
  function change(text: string) {
    const before = typed ? typed.before : value;
    try {
      onChange(parse(text));
      setTyped({ text, before });
    } catch (error) {
      if (value !== before) onChange(before);
      setTyped({ text, before, error: (error as Error).message });
    }
  }
  const hint = typed?.error ? <span className="red ink">{typed.error}</span> : labelled.hint;
  return (
    <div
      className={typed?.error && "is-unclear"}
      onBlur={() => typed?.error || setTyped(undefined)}
    >
      <Text {...labelled} hint={hint} value={typed?.text ?? show(value)} onChange={change} />
    </div>
  );
}

function aboveZero(text: string, parse: (text: string) => number) {
  const value = text.trim() ? parse(text) : undefined;
  if (value !== undefined && value <= 0) throw new Error("Give more than zero, or leave it empty.");
  return value;
}

export const Amount = (props: Control<number | undefined> & { whole?: boolean }) => (
  <Parsed
    {...props}
    show={(value) => String(value ?? "")}
    parse={(text) => aboveZero(text, () => parseNumber(text, { whole: props.whole }))}
  />
);

/** In seconds. */
export const Duration = (props: Control<number | undefined>) => (
  <Parsed
    {...props}
    show={(value) => (value ? exactDuration(value) : "")}
    parse={(text) => aboveZero(text, parseDuration)}
  />
);

export const Names = (props: Control<string[]>) => (
  <Parsed
    {...props}
    value={props.value ?? []}
    show={(names) => names.join(", ")}
    parse={(text) => text.split(",").flatMap((name) => name.trim() || [])}
  />
);

export function Choice<T extends string>(props: Control<T> & { options: Record<string, string> }) {
  const { label, options, value, onChange, field, hint } = props;
  return (
    <div className="field">
      <div className="flow-choice">
        <span>{label}</span>
        <Tabs
          look="segments"
          label={label}
          options={options}
          value={value ?? Object.keys(options)[0]!}
          onChange={(option) => onChange(option as T)}
        />
      </div>
      <Problems field={field} />
      {hint && <small>{hint}</small>}
    </div>
  );
}

export const YesNo = (props: Control<boolean>) => (
  <Choice
    {...props}
    options={{ no: "No", yes: "Yes" }}
    value={props.value ? "yes" : "no"}
    onChange={(answer) => props.onChange(answer === "yes")}
  />
);

export const Section = ({ title, children }: { title: string; children: ReactNode }) => (
  <section className="flow-section" aria-label={title}>
    <h3>{title}</h3>
    {children}
  </section>
);
