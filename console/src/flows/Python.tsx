// The generated code, with the selected step's lines marked.

import { memo, useEffect, useRef } from "react";
import { CopyButton } from "../ui/Code";
import type { Checked } from "./api";

const KEYWORDS =
  "import|from|async|def|await|return|raise|if|else|for|in|while|try|except|as|and|or|not|is|pass|nonlocal";
const TOKEN = new RegExp(
  String.raw`(#.*|"""(?:[^"\\]|\\.)*(?:""")?|f?"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|@[\w.]+|\b(?:${KEYWORDS}|None|True|False|\d[\d.]*)\b)`,
);

function kindOf(token: string) {
  if (token.startsWith("#")) return "key";
  if (/^f?["']/.test(token)) return "string";
  return /^[\dNTF]/.test(token) ? "literal" : "keyword";
}

const Line = memo(({ text, at, isOn }: { text: string; at: number; isOn: boolean }) => (
  <div data-line={at} className={isOn ? "is-on" : undefined}>
    {text.split(TOKEN).map((part, n) =>
      n % 2 ? (
        <span key={n} className={`token-${kindOf(part)}`}>
          {part}
        </span>
      ) : (
        part
      ),
    )}
  </div>
));

/** The innermost step that a line belongs to. */
export const stepAt = ({ lines }: Checked, line: number) =>
  Object.entries(lines)
    .filter(([, [first, last]]) => first <= line && line <= last)
    .sort(([, a], [, b]) => b[0] - a[0])[0]?.[0];

interface PythonProps {
  checked: Checked;
  selected?: string;
  onSelect: (id: string) => void;
}

export function Python({ checked, selected = "", onSelect }: PythonProps) {
  const view = useRef<HTMLPreElement>(null);
  const [first, last] = Object.hasOwn(checked.lines, selected) ? checked.lines[selected]! : [0, 0];
  useEffect(() => {
    const line = view.current!.querySelector<HTMLElement>(".is-on");
    const { scrollTop, clientHeight } = view.current!;
    if (line && (line.offsetTop < scrollTop || line.offsetTop > scrollTop + clientHeight - 80)) {
      view.current!.scrollTop = line.offsetTop - clientHeight / 3;
    }
  }, [first]);
  return (
    <div className="flow-python">
      <pre
        ref={view}
        tabIndex={0}
        aria-label="Python"
        onClick={({ target }) => {
          const line = (target as Element).closest<HTMLElement>("[data-line]")?.dataset.line;
          const id = stepAt(checked, Number(line));
          if (id) onSelect(id);
        }}
      >
        {checked.code.split("\n").map((text, n) => (
          <Line key={n} text={text} at={n + 1} isOn={first <= n + 1 && n + 1 <= last} />
        ))}
      </pre>
      <CopyButton text={checked.code} label="Copy the code" />
    </div>
  );
}

export function Excerpt({ checked, id }: { checked: Checked; id: string }) {
  if (!Object.hasOwn(checked.lines, id)) return null;
  const [first, last] = checked.lines[id]!;
  const lines = checked.code.split("\n").slice(first - 1, Math.min(last, first + 40));
  const margin = lines[0]!.search(/\S/);
  return (
    <div className="flow-python is-excerpt">
      <pre aria-label="This step in Python">
        {lines.map((text, n) => (
          <Line key={n} text={text.slice(margin)} at={n} isOn={false} />
        ))}
      </pre>
    </div>
  );
}
