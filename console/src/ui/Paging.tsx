import { ChevronLeft, ChevronRight, ChevronsLeft } from "lucide-react";
import type { ReactNode } from "react";
import { useParams } from "../lib/params";

/** The page's token is kept in the address, as `page`. */
export function Paging({ next = "", children }: { next?: string; children?: ReactNode }) {
  const [{ page = "" }, change] = useParams();
  // Tokens lead only forwards, so the tab remembers the way back.
  const previous = sessionStorage.getItem(`perdure.before.${page}`);
  function goOn() {
    sessionStorage.setItem(`perdure.before.${next}`, page);
    change({ page: next });
  }
  return (
    <nav className="row" aria-label="Paging">
      <span className="grow muted">{children}</span>
      <button className="button" disabled={!page} onClick={() => change({ page: "" })}>
        <ChevronsLeft /> First
      </button>
      <button
        className="button"
        disabled={previous === null}
        onClick={() => change({ page: previous ?? "" })}
      >
        <ChevronLeft /> Previous
      </button>
      <button className="button" disabled={!next} onClick={goOn}>
        Next <ChevronRight />
      </button>
    </nav>
  );
}
