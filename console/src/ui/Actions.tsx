// Things to do, described as data. One with fields or an explanation asks in a dialog first.

import { useMutation } from "@tanstack/react-query";
import { ChevronDown, type LucideIcon } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { queries, useAccess } from "../api/queries";
import { capital } from "../lib/format";
import { moveFocus } from "../lib/keys";
import { Dialog } from "./Dialog";
import { Answers, FieldInput, type Fields } from "./Form";
import { toast } from "./Toasts";

export interface Action {
  label: string;
  icon: LucideIcon;
  /** The dialog's title and its button, where the label alone would be unclear. */
  title?: string;
  explain?: ReactNode;
  fields?: Fields;
  look?: "primary" | "danger";
  inMenu?: boolean;
  /** It changes nothing, so a read-only key may do it. */
  onlyReads?: boolean;
  /** Text is shown as a toast. An element is shown in the dialog, which then stays open. */
  run: (answers: Answers) => Promise<ReactNode>;
}

function useRun(onToast: () => void, onError?: (error: Error) => void) {
  return useMutation({
    mutationFn: ([action, answers]: [Action, Answers]) => action.run(answers),
    onError,
    onSuccess(outcome) {
      void queries.invalidateQueries();
      if (typeof outcome !== "string") return;
      toast(outcome);
      onToast();
    },
  });
}

export function ActionDialog({ action, onClose }: { action: Action; onClose: () => void }) {
  const run = useRun(onClose);
  const title = action.title ?? action.label;
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          run.mutate([action, new Answers(action.fields, new FormData(event.currentTarget))]);
        }}
      >
        <div className="dialog-body">
          {action.explain && <div className="explain">{action.explain}</div>}
          {Object.entries(action.fields ?? {}).map(([name, field]) => (
            <FieldInput key={name} name={name} field={field} />
          ))}
          {run.data && <output>{run.data}</output>}
          {run.error && (
            <p className="notice red" role="alert">
              {capital(run.error.message)}
            </p>
          )}
        </div>
        <footer>
          <button type="button" className="button" onClick={onClose}>
            Go back
          </button>
          <button className={`button ${action.look ?? "primary"}`} disabled={run.isPending}>
            {title}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

interface ActionsProps {
  of: (Action | false | undefined)[];
  menuLabel?: string;
}

export function Actions({ of, menuLabel = "More" }: ActionsProps) {
  const readOnly = useAccess().data?.readOnly;
  const [asking, setAsking] = useState<Action>();
  const run = useRun(
    () => {},
    (error) => toast(error.message, true),
  );
  const offered = of.filter((action): action is Action =>
    Boolean(action && (action.onlyReads || !readOnly)),
  );
  const choose = (action: Action) =>
    action.fields || action.explain ? setAsking(action) : run.mutate([action, new Answers()]);
  const inMenu = offered.filter((action) => action.inMenu);
  return (
    <>
      {offered
        .filter((action) => !action.inMenu)
        .map((action) => (
          <button
            key={action.label}
            type="button"
            className={action.look === "primary" ? "button primary" : "button"}
            onClick={() => run.isPending || choose(action)}
          >
            <action.icon />
            {action.label}
          </button>
        ))}
      {inMenu.length > 0 && <Menu label={menuLabel} actions={inMenu} onChoose={choose} />}
      {asking && <ActionDialog action={asking} onClose={() => setAsking(undefined)} />}
    </>
  );
}

interface MenuProps {
  label: string;
  actions: Action[];
  onChoose: (action: Action) => void;
}

function Menu({ label, actions, onChoose }: MenuProps) {
  const [isOpen, setOpen] = useState(false);
  const opener = useRef<HTMLButtonElement>(null);
  function close() {
    setOpen(false);
    opener.current?.focus();
  }
  return (
    <div
      className="menu"
      onBlur={(event) => event.currentTarget.contains(event.relatedTarget) || setOpen(false)}
      onKeyDown={(event) => {
        if (event.key === "Escape") close();
        if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
        event.preventDefault();
        const items = event.currentTarget.querySelectorAll<HTMLElement>("[role=menuitem]");
        moveFocus(items, event.key === "ArrowUp" ? -1 : 1);
      }}
    >
      <button
        ref={opener}
        className="button"
        aria-haspopup="menu"
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        {label}
        <ChevronDown />
      </button>
      {isOpen && (
        // Safari does not focus a clicked button, which would count as leaving the menu.
        <div role="menu" onMouseDown={(event) => event.preventDefault()}>
          {actions.map((action, n) => (
            <button
              key={action.label}
              role="menuitem"
              autoFocus={n === 0}
              className={action.look}
              onClick={() => {
                close();
                onChoose(action);
              }}
            >
              <action.icon />
              {action.label}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
