import type { Health, Trends } from "../../api/messages";
import { usePerdure } from "../../api/queries";
import { compact, count, plural } from "../../lib/format";
import { useParams } from "../../lib/params";
import { listPath } from "../../lib/paths";
import { Card, Page, Tabs } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { Attention } from "./Attention";
import { Chart, sum } from "./Chart";
import { Queues } from "./Queues";
import { Storage } from "./Storage";

const BUCKET_SECONDS: Record<string, number> = {
  "5m": 5,
  "1h": 60,
  "6h": 360,
  "24h": 1440,
  "7d": 10_080,
};
const RANGES = Object.fromEntries(Object.keys(BUCKET_SECONDS).map((name) => [name, name]));

export function OverviewPage() {
  const [{ range = "1h" }, change] = useParams();
  const health = usePerdure<Health>("GetHealth");
  const trends = usePerdure<Trends>("GetTrends", { bucketSeconds: BUCKET_SECONDS[range] }, 5000);
  return (
    <Page
      title="Overview"
      actions={
        <Tabs
          look="segments"
          label="Time range"
          options={RANGES}
          value={range}
          onChange={(chosen) => change({ range: chosen })}
        />
      }
    >
      <Loaded query={health}>
        {({ problems, queues }) => (
          <>
            <div className="charts">
              <Loaded query={trends}>{(data) => <Charts trends={data} range={range} />}</Loaded>
            </div>
            <Card
              title="Needs attention"
              aside={problems.length > 0 && plural(problems.length, "problem")}
              flush
            >
              <Attention problems={problems} />
            </Card>
            <Card title="Queues" flush>
              <Queues queues={queues} />
            </Card>
            <Storage />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Charts({ trends, range }: { trends: Trends; range: string }) {
  const { activities, workflows } = trends;
  const closed = sum(activities.closed) + sum(workflows.closed);
  const failed = sum(activities.failed) + sum(workflows.failed);
  const open = (activities.open.at(-1) ?? 0) + (workflows.open.at(-1) ?? 0);
  const figure = (number: number) => (number < 1e6 ? count(number) : compact(number));
  const share = +((100 * failed) / (closed || 1)).toPrecision(2);
  return (
    <>
      <Chart
        title="Throughput"
        figure={figure(closed)}
        note={`closed in ${range}`}
        tone="violet"
        trends={trends}
        measure="closed"
        link={(kind) => listPath(kind)}
      />
      <Chart
        title="Failures"
        figure={figure(failed)}
        note={`${share}% of those closed`}
        tone="red"
        trends={trends}
        measure="failed"
        link={(kind) => listPath(kind, "", "Failed")}
      />
      <Chart
        title="Backlog"
        figure={figure(open)}
        note="open now"
        tone="blue"
        trends={trends}
        measure="open"
        link={(kind) => listPath(kind, "", "Open")}
      />
    </>
  );
}
