// An agent's run as a conversation, from the streams that the adapters write.

import { Check, X } from "lucide-react";
import { identity, temporal } from "../api/client";
import type { Chunks } from "../api/messages";
import { count, duration, plural } from "../lib/format";
import { type Action, Actions } from "./Actions";
import { Card } from "./Page";

/** As `perdure.contrib.agents.Entry`. */
interface Entry {
  kind: "user" | "model" | "tool" | "approval" | "approved" | "denied" | "withdrawn";
  agent: string;
  text: string;
  name: string;
  arguments: string;
  id: string;
  input_tokens: number;
  output_tokens: number;
  seconds: number;
}

const isEntry = (value: unknown): value is Entry =>
  ["kind", "agent", "text", "name", "id"].every((key) => typeof Object(value)[key] === "string");

/** Not if a codec hides it, or if the application has a stream of its own by that name. */
export const isConversation = (chunks: Chunks[] = []) =>
  chunks.length > 0 && chunks.every(({ values }) => values.every(isEntry));

/** A resumed run asks again with its last words, which are shown once. */
function entriesOf(chunks: Chunks[]): Entry[] {
  const entries: Entry[] = [];
  chunks.forEach(({ values, attempt }, place) => {
    const isRepeat =
      attempt !== chunks[place - 1]?.attempt &&
      JSON.stringify(values[0]) === JSON.stringify(entries.at(-1));
    entries.push(...(values.slice(isRepeat ? 1 : 0) as Entry[]));
  });
  return entries;
}

/** The text of the latest attempt of each model call that has not ended. */
function unfinished(tokens: Chunks[], conversation: Chunks[]): [string, string][] {
  const ended = new Set(
    conversation.flatMap(({ source, values }) =>
      (values as Entry[]).map(({ id }) => id + (/@\d+$/.exec(source)?.[0] ?? "")),
    ),
  );
  const answers = new Map<string, { attempt: number; text: string }>();
  for (const { source, attempt, values } of tokens) {
    if (ended.has(source)) continue;
    const before = answers.get(source);
    const text = (before?.attempt === attempt ? before.text : "") + values.join("");
    answers.set(source, { attempt, text });
  }
  return [...answers].map(([source, { text }]) => [source, text]);
}

interface Props {
  workflowId: string;
  isOpen: boolean;
  conversation: Chunks[];
  tokens: Chunks[];
}

export function Conversation({ workflowId, isOpen, conversation, tokens }: Props) {
  const entries = entriesOf(conversation);
  const latest = new Map(entries.map((entry) => [entry.id, entry]));
  const calls = entries.filter(({ kind }) => kind === "model");
  const total = calls.reduce((sum, one) => sum + one.input_tokens + one.output_tokens, 0);
  const cut = conversation[0]!.offset > 1 ? "The latest " : "";
  const aside = `${cut}${plural(calls.length, "model call")}, ${plural(total, "token")}`;
  return (
    <Card title="Conversation" aside={aside}>
      <ol className="conversation">
        {entries.map((entry, place) => (
          <li key={place} className={`said-${entry.kind}`}>
            <header>
              <strong>{heading(entry)}</strong>
              <span className="muted">{cost(entry)}</span>
            </header>
            {entry.arguments && <pre>{entry.arguments}</pre>}
            {entry.text && <p>{entry.text}</p>}
            {isOpen && entry.kind === "approval" && latest.get(entry.id) === entry && (
              <footer>
                <Actions of={[true, false].map((yes) => decideAction(workflowId, entry, yes))} />
              </footer>
            )}
          </li>
        ))}
        {unfinished(tokens, conversation).map(([source, text]) => (
          <li key={source} className="said-model">
            <header>
              <strong>{isOpen ? "Answering" : "An answer that did not end"}</strong>
            </header>
            <p>{text}</p>
          </li>
        ))}
      </ol>
    </Card>
  );
}

const heading = ({ kind, agent, name }: Entry) =>
  ({
    user: `To ${agent}`,
    model: agent,
    tool: `Tool ${name}`,
    approval: `${agent} asks to call ${name}`,
    approved: `Approved ${name}`,
    denied: `Denied ${name}`,
    withdrawn: `No longer asks to call ${name}`,
  })[kind];

function cost({ kind, name, input_tokens, output_tokens, seconds }: Entry) {
  const time = duration(seconds * 1000);
  if (kind !== "model") return kind === "tool" && time;
  return `${name} · ${count(input_tokens)} tokens in, ${count(output_tokens)} out · ${time}`;
}

const decideAction = (workflowId: string, asked: Entry, approved: boolean): Action => ({
  label: approved ? "Approve" : "Deny",
  title: `${approved ? "Approve" : "Deny"} ${asked.name}`,
  icon: approved ? Check : X,
  look: approved ? "primary" : undefined,
  explain: (
    <>
      {approved ? "It will run with " : "It will not run with "}
      <code>{asked.arguments}</code>
    </>
  ),
  fields: {
    reason: { label: "Reason", placeholder: "Optional. The model hears why it is denied" },
  },
  async run(answers, requestId) {
    const decision = { id: asked.id, approved, reason: answers.text("reason") };
    const { outcome } = await temporal<{ outcome?: { failure?: { message: string } } }>(
      "UpdateWorkflowExecution",
      {
        workflowExecution: { workflowId },
        waitPolicy: { lifecycleStage: "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED" },
        request: {
          meta: { updateId: requestId, identity },
          input: { name: "decide", args: [decision] },
        },
      },
    );
    if (!outcome) return <p>No worker has taken this yet. Start one, and press again.</p>;
    if (outcome.failure) return <p>Refused: {outcome.failure.message}</p>;
    return approved ? "Approved" : "Denied";
  },
});
