import { Minus, Plus } from "lucide-react";
import { use } from "react";
import type { TextField } from "../model";
import { binder, type StepProps } from "./binding";
import { CallProperties } from "./CallProperties";
import { Expression } from "./Expression";
import {
  Amount,
  Choice,
  FormContext,
  Names,
  Problems,
  Prose,
  Section,
  Text,
  YesNo,
} from "./fields";

export function StepProperties(props: StepProps) {
  const bind = binder(props);
  const isCall = props.step.type === "call" || props.step.type === "child";
  return (
    <>
      <section className="flow-section">
        <Problems field="" />
        <Text label="Label" {...bind("label")} />
        <Prose label="Description" {...bind("description")} />
        <YesNo label="Comment" hint="Yes leaves it out of the run." {...bind("comment")} />
      </section>
      {isCall ? (
        <CallProperties {...props} />
      ) : (
        <Section title="Settings">
          <Settings {...props} />
        </Section>
      )}
    </>
  );
}

function Settings(props: StepProps) {
  const { step, change } = props;
  const bind = binder(props);
  const name = (key: TextField, label: string, placeholder = "Optional", hint?: string) => (
    <Text isCode label={label} placeholder={placeholder} hint={hint} {...bind(key)} />
  );
  const expression = (key: TextField, label: string, placeholder?: string, hint?: string) => (
    <Expression label={label} placeholder={placeholder} hint={hint} {...bind(key)} />
  );
  switch (step.type) {
    case "await":
      return (
        <>
          <Choice
            label="Wait For"
            options={{ one: "One", all: "All", any: "Any" }}
            {...bind("mode")}
          />
          <Handles {...props} />
          {name("into", "Result Variable", "Optional", step.mode === "all" ? "A list" : "")}
        </>
      );
    case "assign":
      return (
        <>
          {name("variable", "Variable", "Required")}
          {expression("value", "Value", 'count + 1, or f"Hello, {name}"')}
        </>
      );
    case "if":
    case "while":
      return expression("condition", "Condition", "count < 3");
    case "forEach":
      return (
        <>
          {expression("items", "Items", "A list, or range(10)")}
          <div className="flow-pair">
            <Text isCode label="Item Variable" {...bind("item")} value={step.item ?? "item"} />
            <Amount whole label="At Once" placeholder="1" {...bind("concurrency")} />
          </div>
          {expression("collect", "Collect", "Optional", "A value to keep from each pass")}
          {name("into", "Result Variable", "Optional", "The kept values, in the items' order")}
        </>
      );
    case "parallel": {
      const lanes = step.lanes ?? [];
      return (
        <>
          <small className="muted">If one lane fails, the others are cancelled.</small>
          <Problems field="lanes" />
          <div className="row">
            <button className="button" onClick={() => change({ lanes: [...lanes, []] })}>
              <Plus /> Add a lane
            </button>
            <button
              className="button"
              disabled={lanes.length < 3 || lanes.every((lane) => lane.length)}
              onClick={() =>
                change({
                  lanes: lanes.toSpliced(
                    lanes.findLastIndex((lane) => !lane.length),
                    1,
                  ),
                })
              }
            >
              <Minus /> Remove an empty lane
            </button>
          </div>
        </>
      );
    }
    case "timer":
      return expression("seconds", "Seconds", "24 * 60 * 60");
    case "signal":
      return (
        <>
          {name("signal", "Signal Name", "Required")}
          {name("into", "Result Variable")}
          {expression("timeout", "Timeout", "None", "In seconds. It adds a branch to the canvas.")}
        </>
      );
    case "try":
      return (
        <>
          <Names label="Error Types" placeholder="Any" hint="With commas" {...bind("errors")} />
          {name("error", "Error Variable", "Optional", "It has the fields type and message.")}
        </>
      );
    case "fail":
      return (
        <>
          {expression("message", "Message", '"The reason, in quotes"')}
          {name("errorType", "Error Type")}
        </>
      );
    default:
      return expression("value", "Value", "None");
  }
}

function Handles({ step, change }: StepProps) {
  const chosen = step.handles ?? [];
  const open = use(FormContext).variables.filter(({ type }) => type === "handle");
  const all = [...new Set([...open.map(({ name }) => name), ...chosen])];
  const others = (name: string) => chosen.filter((other) => other !== name);
  const isOne = (step.mode ?? "one") === "one";
  return (
    <div className="field" role="group" aria-label="Handles">
      {all.map((name) => (
        <label key={name} className="check">
          <input
            type="checkbox"
            checked={chosen.includes(name)}
            onChange={({ target }) =>
              change({
                handles: !target.checked ? others(name) : isOne ? [name] : [...chosen, name],
              })
            }
          />
          <code>{name}</code>
        </label>
      ))}
      {!all.length && <small>No async call comes before this step.</small>}
      <Problems field="handles" />
    </div>
  );
}
