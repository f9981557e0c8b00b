// How each kind of step looks, and how a new one begins.

import {
  BellRing,
  Columns3,
  CornerDownLeft,
  Equal,
  Hourglass,
  ListRestart,
  type LucideIcon,
  OctagonX,
  Repeat,
  ShieldAlert,
  Split,
  Timer,
  Workflow,
  Zap,
} from "lucide-react";
import type { Tone } from "../ui/Badge";
import type { Contract } from "./api";
import type { Kind, Step } from "./model";

interface Look {
  name: string;
  icon: LucideIcon;
  tone: Tone;
  /** One line on the node. */
  gist: (step: Step) => string | undefined;
  initial?: Partial<Step>;
}

const into = (name: string | undefined, text = "") => (name ? `${text} → ${name}` : text);
const target = (step: Step) => step.handle ?? Object.keys(step.output ?? {}).join(", ");

export const KINDS: Record<Kind, Look> = {
  call: {
    name: "Call Activity",
    icon: Zap,
    tone: "violet",
    gist: (s) => into(target(s), s.activity),
  },
  await: {
    name: "Await",
    icon: Hourglass,
    tone: "violet",
    gist: (s) => into(s.into, s.handles?.join(s.mode === "any" ? " or " : " and ")),
  },
  child: {
    name: "Child Flow",
    icon: Workflow,
    tone: "violet",
    gist: (s) => into(target(s), s.flow),
  },
  assign: {
    name: "Assign",
    icon: Equal,
    tone: "gray",
    gist: (s) => s.variable && `${s.variable} = ${s.value ?? ""}`,
  },
  if: { name: "If", icon: Split, tone: "blue", gist: (s) => s.condition },
  forEach: {
    name: "For Each",
    icon: ListRestart,
    tone: "blue",
    gist: (s) => into(s.into, s.items),
  },
  while: { name: "While", icon: Repeat, tone: "blue", gist: (s) => s.condition },
  parallel: {
    name: "Parallel",
    icon: Columns3,
    tone: "blue",
    gist: (s) => `${s.lanes?.length ?? 0} lanes`,
    initial: { lanes: [[], []] },
  },
  timer: {
    name: "Timer",
    icon: Timer,
    tone: "amber",
    gist: (s) => s.seconds && `${s.seconds} seconds`,
    initial: { seconds: "10" },
  },
  signal: {
    name: "Wait for Signal",
    icon: BellRing,
    tone: "amber",
    gist: (s) => into(s.into, s.signal),
  },
  try: {
    name: "Try/Catch",
    icon: ShieldAlert,
    tone: "red",
    gist: (s) => s.errors?.join(", ") || "any error",
  },
  fail: { name: "Fail", icon: OctagonX, tone: "red", gist: (s) => s.message },
  return: { name: "Return", icon: CornerDownLeft, tone: "green", gist: (s) => s.value },
};

export const titleOf = (step: Step) => step.label || KINDS[step.type].name;

export const newStep = (type: Kind): Step => ({
  type,
  id: `${type === "forEach" ? "each" : type}_1`,
  ...KINDS[type].initial,
});

export const newCall = ({ name }: Contract): Step => ({
  type: "call",
  id: name.replace(/[^\w-]/g, "_").slice(0, 50),
  activity: name,
});
