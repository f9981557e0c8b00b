// The replies of `perdure.protocol.flows`, and their addresses in the console.

import type { FlowSummary } from "../api/messages";
import { perdure } from "../api/client";
import { parseExactly } from "../lib/json";
import type { Flow } from "./model";

export interface Schema {
  type?: string;
  title?: string;
  description?: string;
  enum?: unknown[];
  items?: Schema;
  anyOf?: Schema[];
  properties?: Record<string, Schema>;
  $ref?: string;
  $defs?: Record<string, Schema>;
}

export interface Contract {
  name: string;
  queue: string;
  description: string;
  parameters: { name: string; schema: Schema; required: boolean; default: string }[];
  result: Schema;
  takesMore: boolean;
  startToClose: number | null;
  heartbeat: number | null;
  version: number;
}

export interface Catalogue {
  activities: Contract[];
  served: number;
  /** How many come before those that seem to have been renamed or removed. */
  offered: number;
  flows: Contract[];
  hasFlowWorker: boolean;
}

export type Summary = FlowSummary;

export interface Stored {
  summary: Summary;
  version: number;
  document: string;
}

export interface Problem {
  step: string;
  field: string;
  message: string;
  isWarning: boolean;
}

export interface Variable {
  name: string;
  type: string;
  fields: string[];
}

export interface Checked {
  problems: Problem[];
  /** Empty if it could not be read. */
  document: string;
  code: string;
  lines: Record<string, [number, number]>;
  variables: Variable[];
}

export const flowPath = (name: string) => `/flows/edit?${new URLSearchParams({ name })}`;
export const runPath = (id: string, run: string) =>
  `/flows/run?${new URLSearchParams({ id, run })}`;

export const parseFlow = (document: string) => parseExactly(document) as Flow;

/** The server reads it, so that the page only ever holds a document of the right shape. */
export async function readFlow(document: string): Promise<Flow> {
  const checked = await perdure<Checked>("CheckFlow", { document });
  if (checked.document) return parseFlow(checked.document);
  const { step, field, message } = checked.problems[0]!;
  const place = [step && `step ${step}`, field && `field ${field}`].filter(Boolean).join(", ");
  throw new Error(place ? `${place}: ${message}` : message);
}

export function chooseFlowFile(): Promise<Flow> {
  const chooser = Object.assign(document.createElement("input"), { type: "file", accept: ".json" });
  return new Promise((resolve, reject) => {
    const reader = new FileReader(); // unlike File.text(), it follows a byte order mark
    reader.onerror = () => reject(reader.error);
    reader.onload = () => {
      const text = reader.result as string;
      if (text.includes("\ufffd")) reject(new Error("Save the file as UTF-8, and try again."));
      else resolve(readFlow(text));
    };
    chooser.onchange = () => reader.readAsText(chooser.files![0]!);
    chooser.oncancel = () => reject(new Error("No file was chosen."));
    chooser.click();
  });
}

export function resolved(schema: Schema, root = schema): Schema {
  return (schema.$ref && root.$defs?.[schema.$ref.split("/").pop()!]) || schema;
}

export function typeWords(given: Schema, root = given, depth = 0): string {
  const schema = resolved(given, root);
  if (depth > 3) return "any";
  const inner = (part: Schema) => typeWords(part, root, depth + 1);
  if (Array.isArray(schema.enum)) return schema.enum.map((v) => JSON.stringify(v)).join(" | ");
  if (Array.isArray(schema.anyOf)) return schema.anyOf.map(inner).join(" | ");
  if (schema.type === "array") return schema.items ? `list of ${inner(schema.items)}` : "list";
  if (schema.properties) return `{${Object.keys(schema.properties).join(", ")}}`;
  return schema.type === "string" ? "text" : String(schema.type ?? "any");
}
