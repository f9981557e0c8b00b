import type { ReactNode } from "react";

/** Columns without a width share what is left. One without a title holds buttons. */
type Column = [title: string, width?: number | string, className?: "number"];

interface TableProps {
  columns: Column[];
  /** In pixels. With less room it scrolls sideways. */
  minWidth?: number;
  children: ReactNode;
}

export function Table({ columns, minWidth = 820, children }: TableProps) {
  return (
    <table style={{ minWidth }}>
      <thead>
        <tr>
          {columns.map(([title, width, className]) => (
            <th key={title} className={className} style={{ width }} aria-label={title || "Actions"}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}
