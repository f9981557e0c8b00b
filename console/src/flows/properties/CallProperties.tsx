// Call Activity, and Child Flow, which is called in the same way.

import { exactDuration } from "../../lib/quantities";
import { type Contract, resolved, typeWords } from "../api";
import type { Handler } from "../model";
import { binder, type StepProps } from "./binding";
import { Expression } from "./Expression";
import { Amount, Choice, Duration, Problems, Section, Text, YesNo } from "./fields";
import { Mapping } from "./Mapping";
import { RetryOptions } from "./RetryOptions";

export function CallProperties(props: StepProps) {
  const { step, former, catalogue, change } = props;
  const bind = binder(props);
  const isCall = step.type === "call";
  const key = isCall ? "activity" : "flow";
  const known = (isCall ? catalogue?.activities : catalogue?.flows) ?? [];
  const named = step.external ? [] : known.filter(({ name }) => name === step[key]);
  const contract = named.find(({ queue }) => queue === step.queue) ?? named[0];
  const fields = Object.keys(resolved(contract?.result ?? {}).properties ?? {});

  function setMode(mode: string) {
    if (mode === (step.mode ?? "sequential")) return;
    const onError =
      step.onError?.then === "branch" && !step.onError.steps?.length ? {} : step.onError;
    if (mode === "async") change({ mode, output: undefined, handle: former.handle, onError });
    else {
      const wasEmptied = !step.onError?.then && former.onError?.then === "branch";
      const onError = wasEmptied ? former.onError : step.onError;
      change({ mode: undefined, handle: undefined, output: former.output, onError });
    }
  }

  return (
    <>
      <Section title={isCall ? "Activity" : "Flow"}>
        <Text
          isCode
          label={isCall ? "Activity Name" : "Flow Name"}
          placeholder="Required"
          hint={contract?.description}
          options={known.map(({ name }) => name)}
          {...bind(key)}
        />
        {isCall && step.activity && !contract && (
          <YesNo
            label="In Another Language"
            hint="Its arguments are not checked, and are passed by their numbers."
            {...bind("external")}
          />
        )}
        {!isCall && (
          <Amount
            whole
            label="Version"
            placeholder="The latest, on publishing"
            {...bind("version")}
          />
        )}
      </Section>
      <Section title="Input">
        <Inputs {...props} contract={contract} />
      </Section>
      <Section title="Result">
        <Choice
          label="Execution Mode"
          field="mode"
          options={{ sequential: "Sequential", async: "Async" }}
          value={step.mode}
          onChange={setMode}
        />
        {step.mode === "async" ? (
          <Text
            isCode
            label="Activity Handle"
            placeholder="Required"
            hint="The flow goes on at once. A later Await with this handle gives the result."
            {...bind("handle")}
          />
        ) : (
          <div className="stack tight" role="group" aria-label="Output Mapping">
            <div className="field">
              <label>Output Mapping</label>
              <small>
                <code>result</code> is {contract ? typeWords(contract.result) : "what it returns"}
              </small>
            </div>
            <Mapping
              {...bind("output")}
              field="output"
              also={[{ name: "result", type: "result", fields }]}
            />
            <Problems field="handle" />
          </div>
        )}
        <Problems field="output" />
      </Section>
      <Section title={isCall ? "Retry Options" : "Failure"}>
        {isCall && (
          <YesNo
            label="Enable Retry"
            hint={!step.retry && "Exactly one attempt, which is lost if its worker dies."}
            value={Boolean(step.retry)}
            onChange={(isOn) =>
              change({ retry: isOn ? (step.retry ?? former.retry ?? {}) : undefined })
            }
          />
        )}
        {step.retry && (
          <RetryOptions retry={step.retry} onChange={(retry, topic) => change({ retry }, topic)} />
        )}
        <ExceptionHandler {...props} />
      </Section>
      {isCall && (
        <Section title="Timeouts and Queue">
          <div className="flow-pair">
            <Duration
              label="Start to Close"
              placeholder={exactDuration(contract?.startToClose || 600)}
              hint="For one attempt"
              {...bind("startToClose")}
            />
            <Duration
              label="Schedule to Start"
              placeholder="None"
              hint="To find a worker"
              {...bind("scheduleToStart")}
            />
            <Duration
              label="Heartbeat"
              placeholder={contract?.heartbeat ? exactDuration(contract.heartbeat) : "None"}
              {...bind("heartbeat")}
            />
            <Text label="Queue" placeholder={contract?.queue ?? "default"} {...bind("queue")} />
          </div>
          <YesNo label="Local" hint="Runs in the flow's own worker." {...bind("local")} />
        </Section>
      )}
    </>
  );
}

function Inputs({ step, change, contract }: StepProps & { contract?: Contract }) {
  const parameters = contract?.parameters ?? [];
  const given = new Map(Object.entries(step.input ?? {}));
  function set(name: string, text: string) {
    if (text) given.set(name, text);
    else given.delete(name);
    // In the activity's order, for whoever reads the file.
    const place = (key: string) => parameters.findIndex((one) => one.name === key) >>> 0;
    const input = Object.fromEntries([...given].sort(([a], [b]) => place(a) - place(b)));
    change({ input }, `input.${name}`);
  }
  return (
    <>
      {parameters.map(({ name, schema, required, default: fallback }) => (
        <Expression
          key={name}
          label={name}
          field={`input.${name}`}
          placeholder={required ? "Required" : fallback || "Optional"}
          hint={[typeWords(schema), schema.description].filter(Boolean).join(". ")}
          value={given.get(name)}
          onChange={(text) => set(name, text)}
        />
      ))}
      {contract && !parameters.length && <small className="muted">It takes no input.</small>}
      <Mapping
        field="input"
        value={step.input}
        except={parameters.map(({ name }) => name)}
        canAdd={!contract || contract.takesMore}
        onChange={(input) => change({ input }, "input")}
      />
    </>
  );
}

function ExceptionHandler({ step, change }: StepProps) {
  const handler = step.onError ?? {};
  const bind = <K extends keyof Handler>(key: K) => ({
    field: `onError.${key}`,
    value: handler[key],
    onChange: (value: Handler[K]) => change({ onError: { ...handler, [key]: value } }, key),
  });
  const options = { fail: "Fail", default: "Use a default" };
  return (
    <>
      <Choice
        label="Exception Handler"
        options={step.mode === "async" ? options : { ...options, branch: "Run a branch" }}
        {...bind("then")}
      />
      {handler.then === "default" && (
        <Expression
          label="Default Value"
          hint="It stands in for the result."
          {...bind("default")}
        />
      )}
      {handler.then === "branch" && (
        <Text
          isCode
          label="Error Variable"
          placeholder="Optional"
          hint="It has the fields type and message. Drag steps into the branch on the canvas."
          {...bind("error")}
        />
      )}
    </>
  );
}
