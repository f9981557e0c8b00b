// Steps, drawn top to bottom. The lines between them are borders in canvas.css.

import { CircleAlert, Play, TriangleAlert } from "lucide-react";
import { Fragment, memo, type ReactNode, use } from "react";
import { capital, plural } from "../lib/format";
import { Badge } from "../ui/Badge";
import { KINDS, titleOf } from "./kinds";
import { CanvasContext, type Progress, toneOfStep, useMark } from "./marks";
import { branchesOf, type Input, type Step } from "./model";

interface SequenceProps {
  steps: Step[];
  parent?: string;
  branch?: string;
}

export const Sequence = memo(function Sequence({ steps, parent, branch }: SequenceProps) {
  const gap = (index: number) => (
    <div
      className={steps.length ? "flow-gap" : "flow-gap is-alone"}
      data-parent={parent ?? ""}
      data-branch={branch ?? ""}
      data-index={index}
    />
  );
  return (
    <div className="flow-sequence">
      {steps.map((step, index) => (
        <Fragment key={step.id}>
          {gap(index)}
          <StepView step={step} />
        </Fragment>
      ))}
      {gap(steps.length)}
    </div>
  );
});

const StepView = memo(function StepView({ step }: { step: Step }) {
  const { icon: Icon, tone, gist } = KINDS[step.type];
  const branches = branchesOf(step);
  const isLoop = step.type === "forEach" || step.type === "while";
  const isDetour = branches.length === 1 && !isLoop && step.type !== "parallel";
  return (
    <div className={step.comment ? "flow-step is-commented" : "flow-step"}>
      <Card id={step.id} step={step} title={titleOf(step)} gist={gist(step)} tags={tagsOf(step)}>
        <span className={`emblem ${step.comment ? "gray" : tone}`}>
          <Icon />
        </span>
      </Card>
      {branches.length > 0 && (
        <div className={`flow-branches ${isLoop ? "is-loop" : isDetour ? "is-detour" : ""}`}>
          {branches.map(({ key, label, steps }) => (
            <div
              key={key}
              className={ends(steps) ? "flow-branch has-ended" : "flow-branch"}
              role="group"
              aria-label={label}
            >
              <span className="flow-branch-label clip">{label}</span>
              <Sequence steps={steps} parent={step.id} branch={key} />
            </div>
          ))}
        </div>
      )}
    </div>
  );
});

const ends = (steps: Step[]) =>
  steps.some(({ type, comment }) => !comment && (type === "return" || type === "fail"));

function tagsOf(step: Step): string[] {
  const attempts = step.retry?.maxAttempts;
  return [
    step.comment && "commented",
    step.mode === "async" && "async",
    step.retry && (attempts === null ? "retries" : `up to ${plural(attempts ?? 3, "attempt")}`),
    step.onError?.then === "default" && "has a default",
    step.local && "local",
    (step.concurrency ?? 1) > 1 && `${step.concurrency} at once`,
  ].filter((tag) => typeof tag === "string");
}

export const Start = ({ inputs = [] }: { inputs?: Input[] }) => (
  <Card id="" title="Start" gist={inputs.map(({ name }) => name).join(", ") || "no inputs"}>
    <span className="emblem green">
      <Play />
    </span>
  </Card>
);

interface CardProps {
  id: string;
  step?: Step;
  title: string;
  gist?: string;
  tags?: string[];
  children: ReactNode;
}

function Card({ id, step, title, gist, tags = [], children }: CardProps) {
  const { gestures } = use(CanvasContext);
  const { isSelected, problems = [], progress } = useMark(id);
  const worst = problems.find((problem) => !problem.isWarning) ?? problems[0];
  const tone = worst ? (worst.isWarning ? "amber" : "red") : progress && toneOfStep(progress);
  return (
    <div
      className={tone ? `flow-node is-marked ${tone}` : "flow-node"}
      role="button"
      tabIndex={isSelected || !step ? 0 : -1}
      aria-pressed={Boolean(isSelected)}
      data-step={id}
      onPointerDown={(press) => {
        press.stopPropagation();
        if (step) gestures.drag?.(press, step);
      }}
      onFocus={() => gestures.select(id)}
      onDoubleClick={() => gestures.open(id)}
    >
      <div className="row">
        {children}
        <div className="grow">
          <strong className="clip" title={title}>
            {title}
          </strong>
          {gist && <code className="clip muted">{gist}</code>}
        </div>
      </div>
      {step?.description && <p className="flow-about muted">{step.description}</p>}
      {tags.length > 0 && (
        <div className="flow-tags">
          {tags.map((tag) => (
            <span key={tag}>{tag}</span>
          ))}
        </div>
      )}
      {worst && (
        <p className="flow-note ink">
          {worst.isWarning ? <TriangleAlert /> : <CircleAlert />}
          <span>
            {capital(worst.message)}
            {problems.length > 1 && ` (and ${problems.length - 1} more)`}
          </span>
        </p>
      )}
      {progress && <ProgressView {...progress} />}
    </div>
  );
}

const ProgressView = ({ status, count, attempt = 1, value }: Progress) => (
  <div className="flow-progress">
    <div className="row">
      <Badge tone={toneOfStep({ status, count })}>{status}</Badge>
      <small className="muted clip">
        {[count > 1 && `×${count}`, attempt > 1 && `attempt ${attempt}`]
          .filter(Boolean)
          .join(" · ")}
      </small>
    </div>
    {value && <code>{value.slice(0, 200)}</code>}
  </div>
);
