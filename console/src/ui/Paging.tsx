import { ChevronRight, ChevronsLeft } from "lucide-react";
import type { ReactNode } from "react";
import { useParams } from "../lib/params";

/** The page's token is kept in the address, as `page`. */
export function Paging({ next = "", children }: { next?: string; children?: ReactNode }) {
  const [{ page }, change] = useParams();
  return (
    <nav className="row" aria-label="Paging">
      <span className="grow muted">{children}</span>
      <button className="button" disabled={!page} onClick={() => change({ page: "" })}>
        <ChevronsLeft /> First
      </button>
      <button className="button" disabled={!next} onClick={() => change({ page: next })}>
        Next <ChevronRight />
      </button>
    </nav>
  );
}
