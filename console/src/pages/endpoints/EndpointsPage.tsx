import { Cable } from "lucide-react";
import { useOperator } from "../../api/queries";
import { Actions } from "../../ui/Actions";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Table } from "../../ui/Table";
import { createAction, descriptionOf, type Endpoint, endpointActions } from "./actions";

type Listed = { endpoints?: Endpoint[]; nextPageToken?: string };

export function EndpointsPage() {
  const list = useOperator<Listed>("ListNexusEndpoints", { pageSize: 1000 });
  return (
    <Page title="Endpoints" actions={<Actions of={[createAction]} />}>
      <Card flush>
        <Loaded query={list}>
          {({ endpoints = [] }) =>
            endpoints.length ? (
              <Table columns={[["Name"], ["Leads to"], ["Description"], ["", 200]]}>
                {endpoints
                  .toSorted((a, b) => a.spec.name.localeCompare(b.spec.name))
                  .map((endpoint) => (
                    <Row key={endpoint.id} endpoint={endpoint} />
                  ))}
              </Table>
            ) : (
              <Empty icon={Cable} title="No endpoints yet">
                <p>
                  An endpoint lets workflows call Nexus operations that are served in another
                  namespace, or by an outside service.
                </p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {list.data?.nextPageToken && (
        <p className="muted">
          These are 1,000 of them. <code>perdure endpoint list</code> shows all.
        </p>
      )}
    </Page>
  );
}

function Row({ endpoint }: { endpoint: Endpoint }) {
  const { name, target } = endpoint.spec;
  const leadsTo =
    target.external?.url ?? `Queue ${target.worker?.taskQueue} in ${target.worker?.namespace}`;
  return (
    <tr>
      <td className="clip" title={name}>
        <strong>{name}</strong>
      </td>
      <td className="clip" title={leadsTo}>
        {leadsTo}
      </td>
      <td className="clip muted" title={descriptionOf(endpoint)}>
        {descriptionOf(endpoint)}
      </td>
      <td>
        <div className="row end">
          <Actions of={endpointActions(endpoint)} />
        </div>
      </td>
    </tr>
  );
}
