import { useEffect, useState } from "react";
import { useBlocker } from "react-router";
import { Dialog } from "../ui/Dialog";

interface LeavingProps {
  hasEdits: () => boolean;
  /** Gives false if they could not be saved. */
  save: () => Promise<boolean>;
}

/** Holds up a link, or Back, until the edits are saved or the user gives them up. */
export function Leaving({ hasEdits, save }: LeavingProps) {
  const { state, proceed, reset } = useBlocker(hasEdits);
  const [hasFailed, setFailed] = useState(false);
  useEffect(() => {
    setFailed(false);
    if (state !== "blocked") return;
    let isWanted = true;
    void save().then((isSaved) => isWanted && (isSaved ? proceed() : setFailed(true)));
    return () => void (isWanted = false);
  }, [state]);
  if (state !== "blocked") return null;
  return (
    <Dialog title={hasFailed ? "Your edits are not saved" : "Saving your edits"} onClose={reset}>
      <div className="dialog-body">
        <p className="explain">If you leave now, they are lost. Export keeps them in a file.</p>
      </div>
      <footer>
        <button className="button danger" onClick={proceed}>
          Leave anyway
        </button>
        <button className="button primary" onClick={reset}>
          Stay
        </button>
      </footer>
    </Dialog>
  );
}
