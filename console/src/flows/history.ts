import { useCallback, useState } from "react";

const MOST_UNDOS = 200;
const PAUSE_MS = 1000;

/** A value with undo. Changes with one `topic` in quick succession, such as typing, undo as one. */
export function useHistory<T>(initial: T) {
  const [state, setState] = useState({ all: [initial], at: 0, topic: "", time: 0 });
  const change = useCallback((edit: (value: T) => T, topic = "") => {
    const time = Date.now();
    setState((old) => {
      const value = edit(old.all[old.at]!);
      if (value === old.all[old.at]) return old;
      const joins = topic && topic === old.topic && time - old.time < PAUSE_MS;
      const all = [...old.all.slice(0, old.at + (joins ? 0 : 1)), value].slice(-MOST_UNDOS);
      return { all, at: all.length - 1, topic, time };
    });
  }, []);
  const go = (by: number) =>
    setState((old) => (old.at + by in old.all ? { ...old, at: old.at + by, topic: "" } : old));
  return {
    value: state.all[state.at]!,
    change,
    undo: () => go(-1),
    redo: () => go(1),
    canUndo: state.at > 0,
    canRedo: state.at < state.all.length - 1,
  };
}
