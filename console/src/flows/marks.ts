// What a node shows beside its step. Each node listens for its own, so one change redraws one node.

import { createContext, type PointerEvent, use, useSyncExternalStore } from "react";
import { type Tone, toneOf } from "../ui/Badge";
import type { Problem } from "./api";
import type { Step } from "./model";

export interface Progress {
  /** As the console's badges spell it, such as "Running". */
  status: string;
  count: number;
  /** How many of a loop's calls ended badly. */
  failures?: number;
  attempt?: number;
  /** JSON, or an error. */
  value?: string;
  input?: string;
  child?: { id: string; run: string };
}

export interface Mark {
  isSelected?: boolean;
  problems?: Problem[];
  progress?: Progress;
}

export class Marks {
  private byStep = new Map<string, { mark: Mark; json: string }>();
  private listeners = new Set<() => void>();

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  get = (id: string) => this.byStep.get(id)?.mark;

  set(marks: Map<string, Mark>) {
    const old = this.byStep;
    this.byStep = new Map();
    for (const [id, mark] of marks) {
      const json = JSON.stringify(mark);
      this.byStep.set(id, old.get(id)?.json === json ? old.get(id)! : { mark, json });
    }
    this.listeners.forEach((listener) => listener());
  }
}

/** The id "" stands for the flow itself, whose node is the start. */
export interface Gestures {
  select(id: string): void;
  open(id: string): void;
  /** Absent where the flow cannot be edited. */
  drag?(press: PointerEvent<HTMLElement>, step: Step): void;
}

export const CanvasContext = createContext<{ marks: Marks; gestures: Gestures }>(null!);

export function useMark(id: string): Mark {
  const { marks } = use(CanvasContext);
  return useSyncExternalStore(marks.subscribe, () => marks.get(id)) ?? {};
}

export const toneOfStep = ({ status }: Progress): Tone =>
  status === "Retrying" || status === "Handled" ? "amber" : toneOf(status);
