import { X } from "lucide-react";
import type { ReactNode } from "react";
import { useKeys } from "../lib/keys";
import { Card } from "./Page";

interface InspectorProps {
  title: string;
  onClose: () => void;
  children: ReactNode;
}

/** The details of a chosen row. It goes beside the list, in an element of class "inspected". */
export function Inspector({ title, onClose, children }: InspectorProps) {
  useKeys({ Escape: onClose });
  const close = (
    <button className="icon-button" aria-label="Close" onClick={onClose}>
      <X />
    </button>
  );
  return (
    <Card title={title} aside={close}>
      <div className="stack tight">{children}</div>
    </Card>
  );
}
