import { PenLine, Plus, Trash2 } from "lucide-react";
import { namespace, operator } from "../../api/client";
import type { Action } from "../../ui/Actions";
import type { Answers, Fields } from "../../ui/Form";

export interface Endpoint {
  id: string;
  version: string;
  spec: {
    name: string;
    description?: unknown;
    target: { worker?: { namespace: string; taskQueue: string }; external?: { url: string } };
  };
}

export const descriptionOf = ({ spec }: Endpoint) =>
  typeof spec.description === "string" ? spec.description : "";

function targetFields(old?: Endpoint): Fields {
  const { worker, external } = old?.spec.target ?? {};
  return {
    namespace: { label: "Namespace", initial: worker?.namespace ?? namespace, half: true },
    queue: { label: "Task queue", initial: worker?.taskQueue, half: true },
    url: { label: "URL", initial: external?.url, hint: "An outside service, in place of a queue." },
    description: { label: "Description", initial: old && descriptionOf(old) },
  };
}

function specIn(answers: Answers, name: string, old?: Endpoint) {
  const [taskQueue, url] = [answers.text("queue"), answers.text("url").trim()];
  if (Boolean(taskQueue) === Boolean(url)) throw new Error("Give either a task queue or a URL.");
  const worker = { namespace: answers.text("namespace"), taskQueue };
  const description = answers.changed("description")
    ? answers.text("description")
    : old?.spec.description;
  return { name, description, target: url ? { external: { url } } : { worker } };
}

export const createAction: Action = {
  label: "Create an endpoint",
  icon: Plus,
  look: "primary",
  explain: "Workflows of every namespace can then call it.",
  fields: { name: { label: "Name", required: true }, ...targetFields() },
  async run(answers) {
    await operator("CreateNexusEndpoint", { spec: specIn(answers, answers.text("name").trim()) });
    return "Endpoint created";
  },
};

export function endpointActions(old: Endpoint): Action[] {
  const { id, version, spec } = old;
  return [
    {
      label: "Delete",
      title: "Delete endpoint",
      icon: Trash2,
      look: "danger",
      explain: `Calls to ${spec.name} that have not reached their handler will fail.`,
      run: () => operator("DeleteNexusEndpoint", { id, version }).then(() => "Endpoint deleted"),
    },
    {
      label: "Edit",
      title: "Edit endpoint",
      icon: PenLine,
      explain: `Calls to ${spec.name} that are waiting follow it.`,
      fields: targetFields(old),
      async run(answers) {
        await operator("UpdateNexusEndpoint", {
          id,
          version,
          spec: specIn(answers, spec.name, old),
        });
        return "Endpoint changed";
      },
    },
  ];
}
