import { Gauge } from "lucide-react";
import type { Health } from "../../api/messages";
import { usePerdure } from "../../api/queries";
import { count } from "../../lib/format";
import { Actions } from "../../ui/Actions";
import { Badge } from "../../ui/Badge";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { type Limit, limitActions, type Load, ruleText, setAction } from "./actions";

export function LimitsPage() {
  const list = usePerdure<{ entries: Limit[] }>("ListLimits", { withUnused: true });
  const queues = usePerdure<Health>("GetHealth", list.data ? {} : null, false).data?.queues ?? [];
  const types = queues.flatMap(({ kind, names }) => (kind === "activity" ? names : []));
  return (
    <Page title="Limits" actions={<Actions of={[setAction([...new Set(types)])]} />}>
      <Card flush>
        <Loaded query={list}>
          {({ entries }) =>
            entries.length ? (
              <Table
                columns={[
                  ["Name"],
                  ["Rule", "26%"],
                  ["Set by", 120],
                  ["Running", 150, "number"],
                  ["Waiting", 100, "number"],
                  ["", 200],
                ]}
              >
                {entries.map((limit) => (
                  <LimitRows key={limit.name} limit={limit} />
                ))}
              </Table>
            ) : (
              <Empty icon={Gauge} title="No limits yet">
                <p>
                  A limit caps how many activities run at once, or how often they start, across all
                  workers. Set one here, or with <code>perdure.Limit</code> in the code.
                </p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}

function LimitRows({ limit }: { limit: Limit }) {
  const { name, concurrent, busiestKeys } = limit;
  const isKeyed = busiestKeys.length > 0;
  return (
    <>
      <tr>
        <td className="clip" title={name}>
          <strong>{name}</strong>
        </td>
        <td>
          {ruleText(limit) || "No limit"}
          {limit.used > 0 && (
            <small className="muted" title="Of its rate, within the last period">
              {" "}
              ({count(limit.used)} used)
            </small>
          )}
          {isKeyed && <span className="muted"> for each key</span>}
        </td>
        <td>
          {limit.heldUntil > 0 && <Badge tone="amber">On hold</Badge>}
          {limit.setByOperator ? (
            <Badge tone="violet">Operator</Badge>
          ) : (
            <Badge tone="gray">Code</Badge>
          )}
        </td>
        <LoadCells load={limit} most={isKeyed ? null : concurrent} />
        <td>
          <div className="row end">
            <Actions of={limitActions(limit)} />
          </div>
        </td>
      </tr>
      {busiestKeys.map((load) => (
        <tr key={load.key} className="subrow">
          <td className="clip mono" colSpan={3} title={load.key}>
            {load.key}
          </td>
          <LoadCells load={load} most={concurrent} />
          <td />
        </tr>
      ))}
    </>
  );
}

function LoadCells({ load: { running, waiting }, most }: { load: Load; most: number | null }) {
  return (
    <>
      <td className="number">
        <div className="row end">
          {Boolean(most) && <progress aria-label="Slots in use" value={running} max={most!} />}
          {count(running)}
        </div>
      </td>
      <td className={waiting ? "number amber ink" : "number muted"}>{count(waiting)}</td>
    </>
  );
}
