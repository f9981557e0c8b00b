import { ChevronRight, CircleCheck, CircleHelp, OctagonX, RotateCw, ServerOff } from "lucide-react";
import { Link } from "react-router";
import type { Example, Problem } from "../../api/insight";
import { capital, count, plural } from "../../lib/format";
import { activityPath, listPath, quoted, typeFilter, workflowPath } from "../../lib/paths";
import { Status, toneOf } from "../../ui/Badge";
import { Empty } from "../../ui/States";
import { Time } from "../../ui/Time";

const ICONS = {
  failing: RotateCw,
  blocked: OctagonX,
  no_worker: ServerOff,
  unknown_name: CircleHelp,
};

export function Attention({ problems }: { problems: Problem[] }) {
  if (!problems.length) {
    return (
      <Empty icon={CircleCheck} tone="green" title="Nothing is stuck">
        <p>Failing activities, blocked workflows and queues without a worker show up here.</p>
      </Empty>
    );
  }
  return problems.map((problem) => (
    <Group key={[problem.kind, problem.subject, pathOf(problem.examples[0])].join()} {...problem} />
  ));
}

const pathOf = ({ kind, id, runId, workflowId }: Example) =>
  kind === "workflow" ? workflowPath(id, runId) : activityPath(id, runId, workflowId);

function Group({ kind, subject, text, count: size, examples }: Problem) {
  const Icon = ICONS[kind] ?? RotateCw;
  const [first] = examples;
  const isError = kind === "failing" || kind === "blocked";
  const filter =
    kind === "no_worker" ? `TaskQueue = ${quoted(subject)}` : typeFilter(first.kind, subject);
  const all = first.workflowId
    ? listPath("workflow", "", "Open")
    : listPath(first.kind, filter, "Open");
  const allLabel = first.workflowId
    ? "List all open workflows"
    : `List all that are open ${kind === "no_worker" ? "on this queue" : "of this type"}`;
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
        <span className="number size">{plural(size, first.kind)}</span>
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
        <li className="row">
          {size > examples.length && (
            <span className="muted">{count(size - examples.length)} more.</span>
          )}
          <Link to={all}>{allLabel}</Link>
        </li>
      </ul>
    </details>
  );
}
