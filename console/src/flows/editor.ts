// The flow that is being edited, what is selected in it, and the keys that change both.

import { useEffect, useEffectEvent, useState } from "react";
import { toast } from "../ui/Toasts";
import { readFlow } from "./api";
import { nodeOf } from "./Canvas";
import { distinct, insert, move, nudge, type Place, placeAfter, replace } from "./edits";
import { focusSoon } from "./focus";
import { useHistory } from "./history";
import { allSteps, type Flow, NO_STEPS, type Step } from "./model";

export const SHORTCUTS = [
  ["Select", "↑", "↓"],
  ["Open properties", "Enter"],
  ["Move", "Alt ↑", "Alt ↓"],
  ["Comment out", "/"],
  ["Copy, cut, paste", "Ctrl C", "X", "V"],
  ["Duplicate", "Ctrl D"],
  ["Delete", "Del"],
  ["Undo, redo", "Ctrl Z", "Y"],
  ["Zoom, fit", "+", "-", "Z"],
];

const focus = (id: string) => focusSoon(() => nodeOf(id));
const isTyping = ({ target }: Event) =>
  target instanceof Element && target.closest("input, textarea, select, dialog");

export function useEditor(initial: Flow, onOpen: () => void) {
  const history = useHistory(initial);
  const flow = history.value;
  const steps = flow.steps ?? NO_STEPS;
  const [selected, select] = useState<string>();
  const all = allSteps(steps);
  const step = all.find(({ id }) => id === selected);
  const [formers] = useState(() => new Map<string, Partial<Step>>());
  const former = formers.get(selected ?? "") ?? {};

  const edit = (change: (steps: Step[]) => Step[], topic?: string) =>
    history.change((old) => {
      const changed = change(old.steps ?? NO_STEPS);
      return changed === old.steps ? old : { ...old, steps: changed };
    }, topic);

  function show(id: string) {
    select(id);
    focus(id);
  }

  function add(wanted: Step, at = placeAfter(steps, selected)) {
    const added = distinct(wanted, steps);
    edit((old) => insert(old, at, added));
    show(added.id);
  }

  function change(changes: Partial<Step>, topic?: string) {
    if (!step) return;
    // So that switching a setting off and on again brings back what was under it.
    const replaced = Object.entries(step).filter(([key, value]) => key in changes && value);
    formers.set(step.id, { ...former, ...Object.fromEntries(replaced) });
    edit((old) => replace(old, step.id, { ...step, ...changes }), topic && `${step.id} ${topic}`);
  }

  function remove() {
    if (!step) return;
    edit((old) => replace(old, step.id));
    show(all[all.indexOf(step) - 1]?.id ?? "");
  }

  function go(by: number) {
    const ids = ["", ...all.map(({ id }) => id)];
    show(ids[ids.indexOf(selected ?? "") + by] ?? selected ?? "");
  }

  function shift(by: 1 | -1) {
    if (!step) return;
    edit((old) => nudge(old, step, by));
    focus(step.id);
  }

  const duplicate = () => step && add(step);
  const keys: Record<string, () => void> = {
    "ctrl z": history.undo,
    "ctrl shift z": history.redo,
    "ctrl y": history.redo,
    "ctrl d": duplicate,
    arrowdown: () => go(1),
    arrowup: () => go(-1),
    "alt arrowdown": () => shift(1),
    "alt arrowup": () => shift(-1),
    enter: onOpen,
    delete: remove,
    backspace: remove,
    "/": () => change({ comment: !step?.comment }),
  };

  const onKey = useEffectEvent((event: KeyboardEvent) => {
    if (event.key === "Escape" && isTyping(event) && !document.querySelector("dialog")) {
      return void focus(selected ?? "");
    }
    const isCommand = event.ctrlKey || event.metaKey;
    const held = [
      isCommand && "ctrl",
      event.altKey && "alt",
      isCommand && event.shiftKey && "shift",
    ];
    const name = [...held.filter(Boolean), event.key?.toLowerCase()].join(" ");
    const isOnCanvas = (event.target as Element).matches("body, main, .flow-canvas, .flow-node");
    if (isTyping(event) || !Object.hasOwn(keys, name) || !(isCommand || isOnCanvas)) return;
    event.preventDefault();
    keys[name]!();
  });

  // Steps go through the system's clipboard as JSON, so they travel between flows and editors.
  const onClipboard = useEffectEvent((event: ClipboardEvent) => {
    if (isTyping(event)) return;
    if (event.type === "paste") {
      const text = event.clipboardData?.getData("text/plain");
      readFlow(`{"format": 1, "name": "pasted", "steps": [${text}]}`).then(
        (pasted) => pasted.steps?.[0] && add(pasted.steps[0]),
        () => toast("The clipboard holds no step.", true),
      );
    } else if (step && !String(getSelection())) {
      event.clipboardData?.setData("text/plain", JSON.stringify(step, null, 2));
      event.preventDefault();
      if (event.type === "cut") remove();
    }
  });

  useEffect(() => {
    const listening = new AbortController();
    const { signal } = listening;
    addEventListener("keydown", onKey, { signal });
    for (const type of ["copy", "cut", "paste"] as const) {
      document.addEventListener(type, onClipboard, { signal });
    }
    return () => listening.abort();
  }, []);

  function moveTo(moved: Step, to: Place) {
    edit((old) => move(old, moved, to));
    show(moved.id);
  }

  return {
    history,
    flow,
    all,
    selected,
    step,
    former,
    select,
    add,
    change,
    remove,
    duplicate,
    moveTo,
  };
}

export type Editor = ReturnType<typeof useEditor>;
