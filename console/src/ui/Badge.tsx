import type { ReactNode } from "react";
import type { Wait } from "../api/messages";
import { words } from "../lib/format";

export type Tone = "gray" | "blue" | "green" | "amber" | "red" | "violet";

export const Badge = ({ tone, children }: { tone: Tone; children: ReactNode }) => (
  <span className={`badge ${tone}`}>{children}</span>
);

const TONES: Record<string, Tone> = {
  Running: "blue",
  Active: "green",
  Completed: "green",
  "Continued as new": "violet",
  Failed: "red",
  "Timed out": "red",
  Blocked: "red",
  Damaged: "red",
  Dropped: "red",
  Failing: "amber",
  Limited: "amber",
  Unread: "amber",
  "No worker": "amber",
  "Unknown name": "amber",
  Paused: "violet",
};

export const toneOf = (status: string) => TONES[words(status)] ?? "gray";

/** An execution that is stuck says so, in place of "Running". */
export function Status({ status, wait }: { status: string; wait?: Wait | null }) {
  const shown = wait?.kind ?? status;
  return <Badge tone={toneOf(shown)}>{words(shown)}</Badge>;
}
