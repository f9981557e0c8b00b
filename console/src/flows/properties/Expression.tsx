// A field for an expression, which completes variables, their fields, and functions.

import { type KeyboardEvent, use, useLayoutEffect, useRef, useState } from "react";
import type { Variable } from "../api";
import { type Control, Field, FormContext } from "./fields";

const FUNCTIONS =
  "abs all any bool float int join keys len max min range round sorted str sum values";
const MOST_OFFERED = 8;

function offersFor(before: string, variables: Variable[]) {
  const outside = before.replace(/f(["'])(?:(?!\1).)*\{(?=[^{}"']*$)/, "");
  const isInText = /["']/.test(outside.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/g, ""));
  const [, owner, typed = ""] = /(?:(\w+)\.)?(\w*)$/.exec(before.slice(-140))!;
  const fields = variables.find(({ name }) => name === owner)?.fields ?? [];
  const all = owner
    ? fields.map((text) => ({ text, note: "field" }))
    : [
        ...variables
          .filter(({ type }) => type !== "handle")
          .map(({ name, type }) => ({ text: name, note: type })),
        ...(typed ? FUNCTIONS.split(" ").map((f) => ({ text: `${f}(`, note: "function" })) : []),
      ];
  const isDue = (typed || owner || !before) && !isInText && !all.some(({ text }) => text === typed);
  const offers = isDue ? all.filter(({ text }) => text.startsWith(typed)) : [];
  return { typed, offers: offers.slice(0, MOST_OFFERED) };
}

export function Expression(props: Control<string> & { also?: Variable[] }) {
  const { value = "", onChange, also = [] } = props;
  const variables = [...also, ...use(FormContext).variables];
  const input = useRef<HTMLTextAreaElement>(null);
  const [caret, setCaret] = useState<number>();
  const [active, setActive] = useState(0);
  const { typed, offers } =
    caret === undefined ? { typed: "", offers: [] } : offersFor(value.slice(0, caret), variables);
  const caretToBe = useRef<number>(undefined);
  useLayoutEffect(() => {
    const at = caretToBe.current;
    if (at !== undefined) input.current!.setSelectionRange(at, at);
    caretToBe.current = undefined;
  });

  function accept(text: string) {
    const start = caret! - typed.length;
    caretToBe.current = start + text.length;
    onChange(value.slice(0, start) + text + value.slice(caret));
    setCaret(undefined);
  }

  function onKeyDown(event: KeyboardEvent) {
    const offer = offers[active];
    const by = { ArrowDown: 1, ArrowUp: offers.length - 1 }[event.key];
    if (event.key === "Enter" && !event.shiftKey) event.preventDefault();
    if (!offer) return;
    if (by !== undefined) setActive((active + by) % offers.length);
    else if (event.key === "Enter" || (event.key === "Tab" && typed)) accept(offer.text);
    else if (event.key === "Escape") setCaret(undefined);
    else return void (/^(Arrow|Home|End)/.test(event.key) && setCaret(undefined));
    event.preventDefault();
    event.stopPropagation();
  }

  return (
    <Field {...props}>
      {(attributes) => (
        <div className="flow-expression">
          <textarea
            {...attributes}
            ref={input}
            rows={1}
            role="combobox"
            aria-expanded={offers.length > 0}
            aria-controls={`${attributes.id}-offers`}
            aria-activedescendant={offers[active] && `${attributes.id}-${active}`}
            spellCheck={false}
            placeholder={props.placeholder}
            value={value}
            onChange={({ target }) => {
              onChange(target.value);
              setCaret(target.selectionStart);
              setActive(0);
            }}
            onFocus={() => setCaret(value ? undefined : 0)}
            onBlur={() => setCaret(undefined)}
            onKeyDown={onKeyDown}
          />
          <ul id={`${attributes.id}-offers`} role="listbox" hidden={!offers.length}>
            {offers.map(({ text, note }, n) => (
              <li
                key={n}
                id={`${attributes.id}-${n}`}
                role="option"
                aria-selected={n === active}
                onMouseDown={(press) => {
                  press.preventDefault();
                  accept(text);
                }}
              >
                <code className="clip">{text}</code>
                <small>{note}</small>
              </li>
            ))}
          </ul>
        </div>
      )}
    </Field>
  );
}
