// The pane beside the canvas: the code, the selected step's properties, problems and runs.

import { CircleAlert, CircleCheck, Copy, History, Trash2, TriangleAlert } from "lucide-react";
import { Link } from "react-router";
import { usePerdure } from "../api/queries";
import type { Wait } from "../api/messages";
import { capital } from "../lib/format";
import { quoted } from "../lib/paths";
import { Status } from "../ui/Badge";
import { Tabs } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { Time } from "../ui/Time";
import { type Catalogue, type Checked, runPath } from "./api";
import { type Editor, SHORTCUTS } from "./editor";
import { KINDS, titleOf } from "./kinds";
import { FormContext, Section } from "./properties/fields";
import { FlowProperties } from "./properties/FlowProperties";
import { StepProperties } from "./properties/StepProperties";
import { Excerpt, Python } from "./Python";

interface InspectorProps {
  editor: Editor;
  checked?: Checked;
  catalogue?: Catalogue;
  tab: string;
  onTab: (tab: string) => void;
}

export function Inspector(props: InspectorProps) {
  const { editor, checked, tab, onTab } = props;
  const count = checked?.problems.length;
  const tabs = {
    python: "Python",
    properties: "Properties",
    problems: count ? `Problems (${count})` : "Problems",
    runs: "Runs",
  };
  return (
    <aside className="flow-inspector">
      <Tabs label="Pane" options={tabs} value={tab} onChange={onTab} />
      {tab === "python" && checked && (
        <Python checked={checked} selected={editor.selected} onSelect={editor.select} />
      )}
      {tab === "properties" && <Properties key={editor.step?.id ?? ""} {...props} />}
      {tab === "problems" && <ProblemList {...props} />}
      {tab === "runs" && <Runs name={editor.flow.name} />}
    </aside>
  );
}

function Properties({ editor, checked, catalogue }: InspectorProps) {
  const { step, flow, history } = editor;
  const problems = checked?.problems.filter((problem) => problem.step === (step?.id ?? "")) ?? [];
  const look = step && KINDS[step.type];
  return (
    <FormContext value={{ problems, variables: checked?.variables ?? [] }}>
      <div className="flow-pane" role="region" aria-label="Properties">
        <header className="row">
          {look && (
            <span className={`emblem ${look.tone}`}>
              <look.icon />
            </span>
          )}
          <h2>{look?.name ?? "Flow"}</h2>
          <code className="muted clip grow">{step?.id ?? flow.name}</code>
          {step && (
            <>
              <button className="icon-button" aria-label="Duplicate" onClick={editor.duplicate}>
                <Copy />
              </button>
              <button className="icon-button" aria-label="Delete" onClick={editor.remove}>
                <Trash2 />
              </button>
            </>
          )}
        </header>
        {step ? (
          <StepProperties
            key={step.id}
            step={step}
            former={editor.former}
            catalogue={catalogue}
            change={editor.change}
          />
        ) : (
          <>
            <FlowProperties
              flow={flow}
              change={(changes, topic) => history.change((old) => ({ ...old, ...changes }), topic)}
            />
            <Section title="Keys">
              <dl className="facts">
                {SHORTCUTS.map(([action, ...keys]) => (
                  <div key={action}>
                    <dt>{action}</dt>
                    <dd>
                      {keys.map((key) => (
                        <kbd key={key}>{key}</kbd>
                      ))}
                    </dd>
                  </div>
                ))}
              </dl>
            </Section>
          </>
        )}
      </div>
      {step && checked && <Excerpt checked={checked} id={step.id} />}
    </FormContext>
  );
}

function ProblemList({ editor, checked, onTab }: InspectorProps) {
  if (!checked?.problems.length) {
    return <Empty icon={CircleCheck} tone="green" title="No problems" />;
  }
  return (
    <ul className="flow-pane flow-list">
      {checked.problems.map(({ step: id, field, message, isWarning }, n) => {
        const step = editor.all.find((one) => one.id === id);
        return (
          <li key={n}>
            <button
              onClick={() => {
                editor.select(id);
                onTab("properties");
              }}
            >
              {isWarning ? (
                <TriangleAlert className="amber ink" />
              ) : (
                <CircleAlert className="red ink" />
              )}
              <span className="grow">
                <strong>{step ? titleOf(step) : "Start"}</strong>{" "}
                <code className="muted">{field}</code>
                <br />
                {capital(message)}
              </span>
            </button>
          </li>
        );
      })}
    </ul>
  );
}

interface Run {
  id: string;
  runId: string;
  type: string;
  status: string;
  createdAt: number;
  wait: Wait | null;
}

function Runs({ name }: { name: string }) {
  const filter = `WorkflowType STARTS_WITH ${quoted(`${name}@`)}`;
  const query = usePerdure<{ entries: Run[] }>("ListExecutions", {
    kind: "workflow",
    filter,
    pageSize: 50,
  });
  return (
    <Loaded query={query}>
      {({ entries }) =>
        entries.length ? (
          <ul className="flow-pane flow-list">
            {entries.map((run) => (
              <li key={run.runId}>
                <Link to={runPath(run.id, run.runId)}>
                  <Status status={run.status} wait={run.wait} />
                  <span className="grow clip">{run.id}</span>
                  <span className="muted">
                    v{run.type.split("@").pop()} · <Time at={run.createdAt} />
                  </span>
                </Link>
              </li>
            ))}
          </ul>
        ) : (
          <Empty icon={History} title="No runs yet" />
        )
      }
    </Loaded>
  );
}
