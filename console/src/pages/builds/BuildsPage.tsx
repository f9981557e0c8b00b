import { Package } from "lucide-react";
import { Link } from "react-router";
import type { BuildInfo, Builds, HeldRun, HeldRuns } from "../../api/messages";
import { usePerdure } from "../../api/queries";
import { count } from "../../lib/format";
import { workflowPath } from "../../lib/paths";
import { Actions } from "../../ui/Actions";
import { Badge } from "../../ui/Badge";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { Time } from "../../ui/Time";
import { buildActions, preferNewest } from "./actions";

const MOST_EXPLAINED = 5;

export function BuildsPage() {
  const list = usePerdure<Builds>("ListBuilds");
  const all = list.data?.entries ?? [];
  const old = all.filter((build) => build.openRuns && !build.isCurrent && build.percent === null);
  const hasPromotion = all.some((build) => build.isNative && build.isPromoted);
  return (
    <Page title="Builds" actions={<Actions of={[hasPromotion && preferNewest]} />}>
      <Card flush>
        <Loaded query={list}>
          {({ entries }) =>
            entries.length ? (
              <Table
                columns={[
                  ["Build"],
                  ["State", 160],
                  ["Queues", "16%"],
                  ["Workers", 90, "number"],
                  ["Open runs", 100, "number"],
                  ["First seen", 120],
                  ["", 230],
                ]}
              >
                {entries.map((build) => (
                  <BuildRow key={build.name} build={build} all={entries} />
                ))}
              </Table>
            ) : (
              <Empty icon={Package} title="No builds yet">
                <p>A build is one version of your code. It appears when its first worker starts.</p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {old.slice(0, MOST_EXPLAINED).map((build) => (
        <Held key={build.name} build={build} />
      ))}
    </Page>
  );
}

const BuildRow = ({ build, all }: { build: BuildInfo; all: BuildInfo[] }) => (
  <tr>
    <td className="clip mono" title={build.name}>
      <strong>{build.name}</strong>
    </td>
    <td>
      <State {...build} />
    </td>
    <td className="clip">{build.queues.join(", ")}</td>
    <td className="number">{count(build.workers)}</td>
    <td className="number">{count(build.openRuns)}</td>
    <td>{build.createdAt > 0 && <Time at={build.createdAt} />}</td>
    <td>
      <div className="row end">
        <Actions of={buildActions(build, all)} />
      </div>
    </td>
  </tr>
);

function State({ percent, isCurrent, isPromoted, openRuns, workers, isSoleWorker }: BuildInfo) {
  if (percent !== null) return <Badge tone="violet">Ramping at {percent}%</Badge>;
  if (isCurrent) return <Badge tone="green">{isPromoted ? "Current, promoted" : "Current"}</Badge>;
  if (!openRuns && !isSoleWorker) return <Badge tone="gray">Not needed</Badge>;
  return <Badge tone={workers ? "amber" : "red"}>{workers ? "Needed" : "Needed, no worker"}</Badge>;
}

const reasonOf = ({ refusedBy, failure, isPinned }: HeldRun) =>
  refusedBy
    ? `${refusedBy} cannot replay it: ${failure?.message ?? ""}`
    : isPinned
      ? "It is pinned."
      : "No other build has tried it yet.";

function Held({ build }: { build: BuildInfo }) {
  const list = usePerdure<HeldRuns>("ListHeldRuns", { build: build.name });
  const shown = list.data?.entries.length ?? 0;
  return (
    <Card
      title={`Runs on ${build.name}`}
      aside={shown < build.openRuns && `The oldest ${shown} of ${count(build.openRuns)}`}
      flush
    >
      <Loaded query={list}>
        {({ entries }) => (
          <Table columns={[["Id", "22%"], ["Workflow", "14%"], ["Why it stays"]]}>
            {entries.map((run) => (
              <tr key={run.runId}>
                <td className="clip mono">
                  <Link to={workflowPath(run.id, run.runId)}>{run.id}</Link>
                </td>
                <td className="clip">{run.type}</td>
                <td style={{ whiteSpace: "normal", overflowWrap: "anywhere" }}>{reasonOf(run)}</td>
              </tr>
            ))}
          </Table>
        )}
      </Loaded>
    </Card>
  );
}
