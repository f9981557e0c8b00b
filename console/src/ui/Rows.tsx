import { type ReactNode, useState } from "react";

const ROW_HEIGHT = 34; // as in timeline.css
const MOST_SHOWN = 16;
const SPARE = 8;

/** A scrolling list that draws only the rows in sight, so that its length does not matter. */
export function Rows<T>({ of, children }: { of: T[]; children: (item: T) => ReactNode }) {
  const [firstSeen, setFirstSeen] = useState(0);
  const first = Math.max(0, Math.min(firstSeen, of.length - MOST_SHOWN) - SPARE);
  return (
    <div
      className="rows"
      style={{ maxHeight: MOST_SHOWN * ROW_HEIGHT }}
      onScroll={(event) => setFirstSeen(Math.floor(event.currentTarget.scrollTop / ROW_HEIGHT))}
    >
      <div style={{ height: of.length * ROW_HEIGHT, paddingTop: first * ROW_HEIGHT }}>
        {of.slice(first, first + MOST_SHOWN + 2 * SPARE).map(children)}
      </div>
    </div>
  );
}
