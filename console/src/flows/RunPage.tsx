// One run, live, on the version of the flow that it started with.

import { Radio, ScrollText } from "lucide-react";
import { useMemo, useState } from "react";
import { Link, useSearchParams } from "react-router";
import { identity, temporal } from "../api/client";
import { useAccess, usePerdure } from "../api/queries";
import { parseValue, pretty } from "../lib/json";
import { workflowPath } from "../lib/paths";
import { cancelAction } from "../pages/workflow/actions";
import { type Action, Actions } from "../ui/Actions";
import { Badge, Status } from "../ui/Badge";
import { Code, Json } from "../ui/Code";
import { Facts, Tabs } from "../ui/Page";
import { Loaded } from "../ui/States";
import { Elapsed, Time } from "../ui/Time";
import { type Catalogue, flowPath, parseFlow, runPath, type Stored } from "./api";
import { Bar, NoFlowWorker } from "./Bar";
import { Canvas } from "./Canvas";
import { useChecked } from "./draft";
import { titleOf } from "./kinds";
import { type Mark, type Progress, toneOfStep } from "./marks";
import { allSteps, type Step } from "./model";
import {
  type Execution,
  headline,
  progressByStep,
  type Run,
  statusOf,
  useRun,
  useTrace,
} from "./progress";
import { Section } from "./properties/fields";
import { parseInput } from "./properties/FlowProperties";
import { Python, stepAt } from "./Python";
import "./canvas.css";
import "./panes.css";

export default function RunPage() {
  const [params] = useSearchParams();
  const execution = { workflowId: params.get("id") ?? "", runId: params.get("run") ?? "" };
  return <OfExecution key={String(params)} execution={execution} />;
}

function OfExecution({ execution }: { execution: Execution }) {
  return (
    <Loaded query={useRun(execution)}>{(run) => <OfRun execution={execution} run={run} />}</Loaded>
  );
}

function OfRun(props: { execution: Execution; run: Run }) {
  const [name, version] = props.run.workflowExecutionInfo.type.name.split("@");
  const query = usePerdure<Stored>("GetFlow", { name, version: Number(version ?? 0) }, false);
  return <Loaded query={query}>{(stored) => <RunView {...props} stored={stored} />}</Loaded>;
}

function RunView({ execution, run, stored }: { execution: Execution; run: Run; stored: Stored }) {
  const flow = useMemo(() => parseFlow(stored.document), [stored.document]);
  const [selected, select] = useState<string>();
  const [tab, setTab] = useState("run");
  const { startTime, closeTime } = run.workflowExecutionInfo;
  const successor = run.workflowExtendedInfo?.resetRunId;
  const canAct = !useAccess().data?.readOnly && !closeTime;
  const hasWorker = usePerdure<Catalogue>("GetCatalogue").data?.hasFlowWorker;
  const checked = useChecked(flow, "", stored.version);
  const trace = useTrace(execution, run, Boolean(hasWorker));

  const progress = progressByStep(run, trace);
  const failure = headline(run.ending?.failure);
  const failedAt = checked && trace && failure && stepAt(checked, trace.failedLine);
  if (failedAt && progress.get(failedAt)?.status !== "Timed out") {
    progress.set(failedAt, {
      count: 1,
      ...progress.get(failedAt),
      status: "Failed",
      value: failure,
    });
  }
  const marks = new Map<string, Mark>([...progress].map(([id, one]) => [id, { progress: one }]));
  const steps = allSteps(flow.steps);
  const step = steps.find(({ id }) => id === selected);
  const listening = steps.filter(
    ({ id, type }) => canAct && type === "signal" && progress.get(id)?.status === "Running",
  );
  const inputs = (flow.inputs ?? []).map(({ name }, n) => [name, run.inputs[n]]);

  return (
    <div className="flow-page">
      <Bar
        title={execution.workflowId}
        up={[flow.name, flowPath(flow.name)]}
        status={<Status status={statusOf(run)} />}
      >
        {successor && (
          <Link className="button" to={runPath(execution.workflowId, successor)}>
            Next run
          </Link>
        )}
        <Actions of={[canAct && cancelAction(execution)]} />
        <Link className="button" to={workflowPath(execution.workflowId, execution.runId)}>
          <ScrollText /> History
        </Link>
        <Link className="button" to={flowPath(flow.name)}>
          Edit the flow
        </Link>
      </Bar>
      {hasWorker === false && !closeTime && <NoFlowWorker />}
      <div className="flow-body">
        <Canvas
          flow={flow}
          marks={marks}
          selected={selected}
          gestures={{ select, open: () => setTab("run") }}
        />
        <aside className="flow-inspector">
          <Tabs
            label="Pane"
            options={{ run: "Run", python: "Python" }}
            value={tab}
            onChange={setTab}
          />
          {tab === "python" ? (
            checked && <Python checked={checked} selected={selected} onSelect={select} />
          ) : (
            <div className="flow-pane">
              <section className="flow-section">
                <Facts
                  of={{
                    Version: stored.version,
                    Started: <Time at={startTime} />,
                    Duration: <Elapsed from={startTime} to={closeTime} />,
                  }}
                />
              </section>
              {listening.map((one) => (
                <SignalForm key={one.id} step={one} execution={execution} />
              ))}
              {inputs.length > 0 && (
                <Section title="Inputs">
                  <Json value={Object.fromEntries(inputs)} />
                </Section>
              )}
              {statusOf(run) === "Completed" && (
                <Section title="Result">
                  <Json value={run.ending?.result?.[0] ?? null} />
                </Section>
              )}
              {failure && (
                <Section title="Failure">
                  <Code text={failure} />
                </Section>
              )}
              {step && <StepDetails step={step} progress={progress.get(step.id)} />}
            </div>
          )}
        </aside>
      </div>
    </div>
  );
}

function readable(text: string) {
  try {
    return <Code text={pretty(parseValue(text))} isJson />;
  } catch {
    return <Code text={text} />; // an error, or JSON that was cut short
  }
}

const StepDetails = ({ step, progress }: { step: Step; progress?: Progress }) => (
  <Section title={titleOf(step)}>
    <Facts
      of={{
        Status: progress ? (
          <Badge tone={toneOfStep(progress)}>{progress.status}</Badge>
        ) : (
          "Nothing to show yet"
        ),
        Attempts: progress?.attempt,
        Times: progress?.count,
        "Times failed": progress?.failures,
        "Child run": progress?.child && (
          <Link to={runPath(progress.child.id, progress.child.run)}>Open</Link>
        ),
      }}
    />
    {progress?.input && <small className="muted">Arguments</small>}
    {progress?.input && readable(progress.input)}
    {progress?.value && <small className="muted">Latest value</small>}
    {progress?.value && readable(progress.value)}
  </Section>
);

function SignalForm({ step, execution }: { step: Step; execution: Execution }) {
  const send: Action = {
    label: "Send the signal",
    title: `Send ${step.signal}`,
    icon: Radio,
    look: "primary",
    fields: { value: { label: "Value", placeholder: "Text or JSON" } },
    async run(answers, requestId) {
      await temporal("SignalWorkflowExecution", {
        workflowExecution: execution,
        identity,
        requestId,
        signalName: step.signal,
        input: [parseInput({ name: "" }, answers.text("value")) ?? null],
      });
      return "Sent";
    },
  };
  return (
    <Section title={`Waiting for ${step.signal}`}>
      <Actions of={[send]} />
    </Section>
  );
}
