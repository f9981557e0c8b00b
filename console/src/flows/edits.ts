// Changes to a tree of steps. Whatever an edit leaves alone keeps its identity, and is not redrawn.

import { allSteps, branchesOf, type Step, withBranch } from "./model";

/** A gap between steps. The flow's own steps have an empty parent. */
export interface Place {
  parent: string;
  branch: string;
  index: number;
}

function editLists(
  steps: Step[],
  edit: (list: Step[], parent: string, branch: string) => Step[],
  parent = "",
  branch = "",
): Step[] {
  const inner = steps.map((step) =>
    branchesOf(step).reduce((changed, { key, steps: list }) => {
      const edited = editLists(list, edit, step.id, key);
      return edited === list ? changed : withBranch(changed, key, edited);
    }, step),
  );
  return edit(inner.every((step, n) => step === steps[n]) ? steps : inner, parent, branch);
}

/** With nothing in its stead, the step is removed. */
export const replace = (steps: Step[], id: string, ...stead: Step[]) =>
  editLists(steps, (list) => {
    const index = list.findIndex((step) => step.id === id);
    return index < 0 ? list : list.toSpliced(index, 1, ...stead);
  });

export const insert = (steps: Step[], at: Place, step: Step) =>
  editLists(steps, (list, parent, branch) =>
    parent === at.parent && branch === at.branch ? list.toSpliced(at.index, 0, step) : list,
  );

/** Every gap, in the order of the page, with the step that follows it. */
export function places(steps: Step[], parent = "", branch = ""): (Place & { next?: Step })[] {
  const gaps = steps.flatMap((next, index) => [
    { parent, branch, index, next },
    ...branchesOf(next).flatMap((inner) => places(inner.steps, next.id, inner.key)),
  ]);
  return [...gaps, { parent, branch, index: steps.length }];
}

/** After the step or, without one, at the end of the flow but before its Return. */
export function placeAfter(steps: Step[], id?: string): Place {
  const found = id && places(steps).find(({ next }) => next?.id === id);
  if (found) return { ...found, index: found.index + 1 };
  return { parent: "", branch: "", index: steps.length - Number(steps.at(-1)?.type === "return") };
}

export function move(steps: Step[], step: Step, to: Place): Step[] {
  if (allSteps([step]).some(({ id }) => id === to.parent)) return steps;
  const from = placeAfter(steps, step.id);
  const isLater = from.parent === to.parent && from.branch === to.branch && from.index <= to.index;
  return insert(replace(steps, step.id), { ...to, index: to.index - Number(isLater) }, step);
}

/** To the gap before or after, which can be inside a neighbour or outside its parent. */
export function nudge(steps: Step[], step: Step, by: 1 | -1): Step[] {
  const from = placeAfter(steps, step.id);
  const rest = replace(steps, step.id);
  const gaps = places(rest);
  const at = gaps.findIndex(
    (gap) =>
      gap.parent === from.parent && gap.branch === from.branch && gap.index === from.index - 1,
  );
  const to = gaps[at + by];
  return to ? insert(rest, to, step) : steps;
}

function unused(name: string, taken: Set<string | undefined>): string {
  const stem = name.replace(/_\d+$/, "").slice(0, 56);
  for (let n = 2; taken.has(name); n++) name = `${stem}_${n}`;
  taken.add(name);
  return name;
}

/** A copy whose ids and handles are not those of any of the steps. */
export function distinct(original: Step, among: Step[]): Step {
  const others = allSteps(among);
  const ids = new Set(others.map(({ id }) => id));
  const handles = new Set(others.map(({ handle }) => handle));
  const renamed = new Map<string, string>();
  function copy(step: Step): Step {
    const twin = { ...step, id: unused(step.id, ids) };
    if (step.handle) renamed.set(step.handle, (twin.handle = unused(step.handle, handles)));
    twin.handles &&= twin.handles.map((handle) => renamed.get(handle) ?? handle);
    return branchesOf(step).reduce(
      (s, { key, steps }) => withBranch(s, key, steps.map(copy)),
      twin,
    );
  }
  return copy(original);
}
