import {
  ChevronRight,
  CircleCheck,
  CircleHelp,
  CirclePause,
  CircleX,
  Gauge,
  type LucideIcon,
  OctagonX,
  RotateCw,
  ServerOff,
  TriangleAlert,
} from "lucide-react";
import { Link, useNavigate } from "react-router";
import type { Example, Problem } from "../../api/messages";
import { capital, count, plural } from "../../lib/format";
import { activityPath, listPath, quoted, typeFilter, workflowPath } from "../../lib/paths";
import { Actions } from "../../ui/Actions";
import { Status, toneOf } from "../../ui/Badge";
import { Empty } from "../../ui/States";
import { Time } from "../../ui/Time";
import { bulkActions } from "../batches/bulkActions";

const ICONS: Record<string, LucideIcon> = {
  failing: RotateCw,
  failed: CircleX,
  paused: CirclePause,
  limited: Gauge,
  blocked: OctagonX,
  no_worker: ServerOff,
  unknown_name: CircleHelp,
};

export function Attention({ problems }: { problems: Problem[] }) {
  if (!problems.length) {
    return (
      <Empty icon={CircleCheck} tone="green" title="Nothing is stuck">
        <p>Work that fails, is blocked, waits at a limit or has no worker shows up here.</p>
      </Empty>
    );
  }
  return problems.map((problem) => (
    <Group
      key={problem.filter || [problem.kind, problem.subject, problem.examples[0]?.kind].join()}
      {...problem}
    />
  ));
}

const pathOf = ({ kind, id, runId, workflowId }: Example) =>
  kind === "workflow" ? workflowPath(id, runId) : activityPath(id, runId, workflowId);

function linkToAll({ kind, subject, filter }: Problem, first: Example): [string, string] {
  if (filter) return ["List exactly these", listPath(first.kind, filter)];
  if (kind === "limited") return ["Open limits", "/limits"];
  const [label, test] =
    kind === "no_worker"
      ? ["on this queue", `TaskQueue = ${quoted(subject)}`]
      : ["of this type", typeFilter(first.kind, subject)];
  const steps = first.workflowId && " AND InWorkflow = true";
  return [`List all that are open ${label}`, listPath(first.kind, test + steps, "Open")];
}

function WaysOn({ problem, first }: { problem: Problem; first: Example }) {
  const navigate = useNavigate();
  const more = problem.count - problem.examples.length;
  const [label, path] = linkToAll(problem, first);
  const failed = problem.kind === "failed";
  const matched = { open: !failed, failed, areSteps: Boolean(first.workflowId) };
  const actions = problem.filter ? bulkActions(first.kind, problem.filter, matched, navigate) : [];
  const usual = actions.filter(({ label }) => /^(Retry|Resume|Pause) all|^Cancel/.test(label));
  return (
    <li className="row wrap">
      {more > 0 && <span className="muted">{count(more)} more.</span>}
      <Link className="grow" to={path}>
        {label}
      </Link>
      <Actions of={usual.map((action) => ({ ...action, inMenu: false }))} />
    </li>
  );
}

function Group(problem: Problem) {
  const { kind, subject, text, count: size, examples, filter } = problem;
  const Icon = ICONS[kind] ?? TriangleAlert;
  const isError = filter && kind !== "unknown_name";
  return (
    <details className="problem">
      <summary className="row-link">
        <span className={`emblem ${toneOf(kind)}`}>
          <Icon />
        </span>
        <div className="grow">
          <strong className="clip">{subject}</strong>
          <div className={isError ? "clip mono muted" : "clip muted"} title={text}>
            {isError ? text : capital(text)}
          </div>
        </div>
        <span className="row kind">
          <Status status={kind} />
        </span>
        <span className="number size">{plural(size, examples[0]?.kind ?? "record")}</span>
        <ChevronRight className="chevron" />
      </summary>
      <ul>
        {examples.map((example) => (
          <li key={pathOf(example)} className="row">
            <Link to={pathOf(example)} className="row-link clip grow mono">
              {example.workflowId && `${example.workflowId} › step `}
              {example.id}
            </Link>
            {example.attempt > 1 && <span className="muted">attempt {count(example.attempt)}</span>}
            <span className="muted number size">
              <Time at={example.createdAt} />
            </span>
          </li>
        ))}
        {examples[0] ? <WaysOn problem={problem} first={examples[0]} /> : <li>{capital(text)}</li>}
      </ul>
    </details>
  );
}
