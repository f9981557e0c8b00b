import { useState } from "react";
import type { Catalogue } from "./api";
import { dragStep } from "./drag";
import type { Place } from "./edits";
import { KINDS, newCall, newStep } from "./kinds";
import type { Kind, Step } from "./model";

const MOST_SHOWN = 100;

interface PaletteProps {
  catalogue?: Catalogue;
  /** Without a place, it goes after the selected step. */
  onAdd: (step: Step, at?: Place) => void;
}

export function Palette({ catalogue, onAdd }: PaletteProps) {
  const [search, setSearch] = useState("");
  const all = catalogue?.activities.slice(0, catalogue.offered) ?? [];
  const byName = new Map(all.toReversed().map((activity) => [activity.name, activity]));
  const found = [...byName.values()]
    .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))
    .sort((a, b) => a.name.localeCompare(b.name));

  function item(name: string, step: Step, title?: string) {
    const { icon: Icon, tone } = KINDS[step.type];
    return (
      <button
        key={name}
        className="flow-piece"
        title={title}
        onPointerDown={(press) => dragStep(press, (at) => onAdd(step, at))}
        onClick={() => onAdd(step)}
      >
        <span className={`emblem ${tone}`}>
          <Icon />
        </span>
        <span className="clip">{name}</span>
      </button>
    );
  }

  return (
    <section className="flow-palette" aria-label="Palette">
      <h3>Steps</h3>
      {Object.entries(KINDS).map(([kind, { name }]) => item(name, newStep(kind as Kind)))}
      <h3>Activities</h3>
      {byName.size > 8 && (
        <input
          type="search"
          aria-label="Find an activity"
          placeholder="Find"
          value={search}
          onChange={(event) => setSearch(event.target.value)}
        />
      )}
      {found.slice(0, MOST_SHOWN).map((one) => item(one.name, newCall(one), one.description))}
      {catalogue && !all.length && (
        <small className="muted">A worker's activities appear here once it has started.</small>
      )}
    </section>
  );
}
