import { Plus, Shapes, Trash2, Upload } from "lucide-react";
import { Link, useNavigate } from "react-router";
import { perdure } from "../api/client";
import { usePerdure } from "../api/queries";
import { Actions } from "../ui/Actions";
import { Card, Page } from "../ui/Page";
import { Empty, Loaded } from "../ui/States";
import { Time } from "../ui/Time";
import { type Catalogue, chooseFlowFile, flowPath, type Summary } from "./api";
import { NoFlowWorker } from "./Bar";
import type { Flow } from "./model";
import { VersionBadge } from "./VersionBadge";
import "./panes.css";

export default function FlowList() {
  const navigate = useNavigate();
  const query = usePerdure<{ entries: Summary[] }>("ListFlows");
  const hasWorker = usePerdure<Catalogue>("GetCatalogue").data?.hasFlowWorker;

  async function create(flow: Flow) {
    await perdure("SaveFlow", { document: JSON.stringify(flow) });
    await navigate(flowPath(flow.name));
    return null;
  }

  const actions = (
    <Actions
      of={[
        { label: "Import", icon: Upload, run: async () => create(await chooseFlowFile()) },
        {
          label: "New flow",
          title: "Create flow",
          icon: Plus,
          look: "primary",
          fields: { name: { label: "Name", required: true, hint: "Letters, digits, - and _" } },
          run: (answers) => create({ format: 1, name: answers.text("name").trim() }),
        },
      ]}
    />
  );
  return (
    <Page
      title="Flows"
      subtitle="Workflows that are drawn, and compiled to Python."
      actions={actions}
    >
      {hasWorker === false && query.data?.entries.some(({ version }) => version) && (
        <NoFlowWorker />
      )}
      <Card flush>
        <Loaded query={query}>
          {({ entries }) =>
            entries.length ? (
              <table className="flow-table">
                <thead>
                  <tr>
                    <th>Name</th>
                    <th>Description</th>
                    <th>Published</th>
                    <th>Edited</th>
                    <th aria-label="Actions" />
                  </tr>
                </thead>
                <tbody>
                  {entries.map((entry) => (
                    <Row key={entry.name} {...entry} />
                  ))}
                </tbody>
              </table>
            ) : (
              <Empty icon={Shapes} tone="violet" title="No flows yet">
                <p>Create one, and drag your workers' activities onto its canvas.</p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}

const Row = ({ name, description, version, isChanged, updatedAt }: Summary) => (
  <tr>
    <td className="clip">
      <Link className="row-link" to={flowPath(name)}>
        <strong>{name}</strong>
      </Link>
    </td>
    <td className="clip muted">{description}</td>
    <td>
      <VersionBadge version={version} isChanged={isChanged} />
    </td>
    <td className="muted">
      <Time at={updatedAt} />
    </td>
    <td>
      <Actions
        of={[
          {
            label: "Delete",
            title: `Delete ${name}`,
            icon: Trash2,
            look: "danger",
            explain: "Its draft is lost. Open runs go on, and so do published flows that call it.",
            run: () => perdure("DeleteFlow", { name }).then(() => `Deleted ${name}.`),
          },
        ]}
      />
    </td>
  </tr>
);
