import { Plus, X } from "lucide-react";
import type { Variable } from "../api";
import { Expression } from "./Expression";
import { Text } from "./fields";

interface MappingProps {
  field: "input" | "output";
  value?: Record<string, string>;
  onChange: (value: Record<string, string>) => void;
  /** Names that have fields of their own. */
  except?: string[];
  also?: Variable[];
  canAdd?: boolean;
}

/** Arguments that are named by position close up when one is removed. */
function renumbered(rows: [string, string][]): [string, string][] {
  let position = 0;
  return rows.map(([name, text]) => [/^\d+$/.test(name) ? String(++position) : name, text]);
}

/** Rows of a name and an expression. */
export function Mapping(props: MappingProps) {
  const { field, value = {}, onChange, except = [], also, canAdd = true } = props;
  const rows = Object.entries(value);
  const noun = field === "input" ? "Argument" : "Variable";
  const position = rows.filter(([name]) => !except.includes(name)).length + 1;
  const set = (changed: [string, string][]) => onChange(Object.fromEntries(changed));
  // Two rows cannot share a key. With a space after it, the checks report the second.
  const free = (name: string, row = -1): string =>
    rows.some(([other], n) => other === name && n !== row) ? free(`${name} `, row) : name;
  return (
    <>
      {rows.map(([name, text], n) =>
        except.includes(name) ? null : (
          <div key={n} className="flow-mapping">
            <Text
              isCode
              label={noun}
              value={name.trimEnd()}
              onChange={(next) => set(rows.with(n, [free(next, n), text]))}
            />
            <Expression
              label="Value"
              field={`${field}.${name}`}
              also={also}
              value={text}
              onChange={(next) => set(rows.with(n, [name, next]))}
            />
            <button
              className="icon-button"
              aria-label={`Remove ${name}`}
              onClick={() => set(renumbered(rows.toSpliced(n, 1)))}
            >
              <X />
            </button>
          </div>
        ),
      )}
      {canAdd && (
        <button
          className="link row"
          onClick={() =>
            set([...rows, field === "input" ? [free(String(position)), ""] : [free(""), "result"]])
          }
        >
          <Plus /> Add {noun.toLowerCase()}
        </button>
      )}
    </>
  );
}
