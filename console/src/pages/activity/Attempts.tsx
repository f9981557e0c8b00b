import { Check, ChevronRight, Hourglass, LoaderCircle, X } from "lucide-react";
import { Fragment, useState } from "react";
import type { Attempt } from "../../api/messages";
import type { ActivityInfo } from "../../api/types";
import { count, plural } from "../../lib/format";
import { FailureView, headline } from "../../ui/Failure";
import { Facts } from "../../ui/Page";
import { Empty } from "../../ui/States";
import { Elapsed, Time } from "../../ui/Time";

interface AttemptsProps {
  log: Attempt[];
  info: ActivityInfo;
  status: string;
}

/** The latest first. */
export function Attempts({ log, info, status }: AttemptsProps) {
  // Chosen once, so that a new attempt does not fold away the one that is being read.
  const [unfolded] = useState(() => (info.closeTime ? undefined : log.at(-1)?.key[1]));
  const isRunning = status === "Running" || status.endsWith("requested");
  if (!log.length && !isRunning) {
    return <Empty icon={Hourglass} title={info.closeTime ? "It never ran" : "No attempt yet"} />;
  }
  return (
    <>
      {isRunning && info.lastStartedTime && (
        <div className="attempt">
          <div className="summary">
            <span className="emblem blue">
              <LoaderCircle className="spin" />
            </span>
            <strong>Attempt {count(info.attempt)}</strong>
            <span className="grow clip muted">Running on {info.lastWorkerIdentity}</span>
            <span className="number muted">
              <Elapsed from={info.lastStartedTime} />
            </span>
          </div>
        </div>
      )}
      {log.toReversed().map((entry, n, all) => {
        const skipped = entry.key[1] - (all[n + 1]?.key[1] ?? 0) - 1;
        return (
          <Fragment key={entry.key[1]}>
            <Entry entry={entry} isOpen={entry.key[1] === unfolded} />
            {skipped > 0 && <p className="gap">{plural(skipped, "attempt")} no longer kept</p>}
          </Fragment>
        );
      })}
    </>
  );
}

function Entry({ entry, isOpen }: { entry: Attempt; isOpen: boolean }) {
  const { attempt, failure, worker, startedAt, endedAt } = entry;
  return (
    <details className="attempt" open={isOpen}>
      <summary className="row-link">
        <span className={failure ? "emblem red" : "emblem green"}>
          {failure ? <X /> : <Check />}
        </span>
        <strong>Attempt {count(attempt)}</strong>
        <span className={failure ? "grow clip mono muted gist" : "grow muted"}>
          {failure ? headline(failure) : "Completed"}
        </span>
        <span className="number muted">
          <Time at={endedAt} />
        </span>
        <ChevronRight className="chevron" />
      </summary>
      <div className="stack tight">
        {failure && <FailureView failure={failure} />}
        <Facts
          of={{ Worker: worker, "Ran for": <Elapsed from={startedAt || endedAt} to={endedAt} /> }}
        />
      </div>
    </details>
  );
}
