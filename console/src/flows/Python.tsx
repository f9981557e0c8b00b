// The generated code, with the selected step's lines marked.

import { memo, useEffect, useMemo, useRef, useState } from "react";
import { CopyButton } from "../ui/Code";
import type { Checked } from "./api";

const LINE_PX = 19; // as in panes.css
const SPARE_LINES = 20;
const ALL_DRAWN = 200; // up to here, so that the browser can find and select text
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

/** Only the lines in view are drawn, since an edit of a long flow shifts thousands of them. */
export function Python({ checked, selected = "", onSelect }: PythonProps) {
  const view = useRef<HTMLPreElement>(null);
  const lines = useMemo(() => checked.code.split("\n"), [checked.code]);
  const [top, setTop] = useState(0);
  const from = lines.length > ALL_DRAWN ? Math.max(top - SPARE_LINES, 0) : 0;
  const to = lines.length > ALL_DRAWN ? top + innerHeight / LINE_PX + SPARE_LINES : lines.length;
  const [first, last] = Object.hasOwn(checked.lines, selected) ? checked.lines[selected]! : [0, 0];
  useEffect(() => {
    const { scrollTop, clientHeight } = view.current!;
    const y = first * LINE_PX;
    if (first && (y < scrollTop + LINE_PX || y > scrollTop + clientHeight - 80)) {
      view.current!.scrollTop = y - clientHeight / 3;
    }
  }, [first]);
  return (
    <div className="flow-python">
      <pre
        ref={view}
        tabIndex={0}
        aria-label="Python"
        onScroll={({ currentTarget }) => setTop(Math.floor(currentTarget.scrollTop / LINE_PX))}
        onClick={({ target }) => {
          const line = (target as Element).closest<HTMLElement>("[data-line]")?.dataset.line;
          const id = stepAt(checked, Number(line));
          if (id) onSelect(id);
        }}
      >
        <code style={{ height: lines.length * LINE_PX, paddingTop: from * LINE_PX }}>
          {lines.slice(from, to).map((text, n) => {
            const at = from + n + 1;
            return <Line key={at} text={text} at={at} isOn={first <= at && at <= last} />;
          })}
        </code>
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
