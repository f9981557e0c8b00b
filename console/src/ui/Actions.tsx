// Things to do, described as data. One with fields or an explanation asks in a dialog first.

import { useMutation } from "@tanstack/react-query";
import { ChevronDown, type LucideIcon } from "lucide-react";
import { type MouseEvent, type ReactNode, useRef, useState } from "react";
import { ApiError, randomId } from "../api/client";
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
  /**
   * Text is shown as a toast. An element is shown in the dialog, which then stays open.
   * `requestId` is the same each time that the user presses again, so the server acts only once.
   */
  run: (answers: Answers, requestId: string) => Promise<ReactNode>;
}

interface Request {
  action: Action;
  answers: Answers;
  requestId: string;
}

const useRun = () =>
  useMutation({
    mutationFn: ({ action, answers, requestId }: Request) => action.run(answers, requestId),
    onSettled(outcome) {
      void queries.invalidateQueries();
      if (typeof outcome === "string") toast(outcome);
    },
  });

const mayBeDone = (error: unknown) => error instanceof ApiError && !error.isRefusal;

function errorText(error: Error, action: Action): string {
  const text = capital(error.message);
  if (action.onlyReads || !mayBeDone(error)) return text;
  return `${text.replace(/\.?$/, ".")} This may have been done. Pressing again here will not do it twice.`;
}

/** By then another button may be under the pointer, such as Unpause in place of Pause. */
export function ignoreSecondClick(event: MouseEvent) {
  if (event.detail < 2 || !(event.target as Element).closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function ActionDialog({ action, onClose }: { action: Action; onClose: () => void }) {
  const run = useRun();
  const [requestId, setRequestId] = useState(randomId);
  const title = action.title ?? action.label;
  // The server would take other answers under the same id for a repeat, and ignore them.
  const unanswered = !action.onlyReads && mayBeDone(run.error) ? run.variables : undefined;
  const isDone = !action.onlyReads && run.isSuccess;
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        onClickCapture={ignoreSecondClick}
        onChange={() => {
          if (!isDone) return;
          run.reset(); // editing after a result begins another request
          setRequestId(randomId());
        }}
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          if (run.isPending || isDone) return;
          const answers = new Answers(action.fields, new FormData(event.currentTarget));
          run.mutate(unanswered ?? { action, answers, requestId }, {
            onSuccess: (outcome) => typeof outcome === "string" && onClose(),
          });
        }}
      >
        <div className="dialog-body">
          {action.explain && <div className="explain">{action.explain}</div>}
          <fieldset disabled={Boolean(unanswered) || (run.isPending && !action.onlyReads)}>
            {Object.entries(action.fields ?? {}).map(([name, field]) => (
              <FieldInput key={name} name={name} field={field} />
            ))}
          </fieldset>
          {run.data && <output>{run.data}</output>}
          {run.error && (
            <p className="notice red" role="alert">
              {errorText(run.error, action)}
            </p>
          )}
        </div>
        <footer>
          <button type="button" className="button" onClick={onClose}>
            {run.isPending || isDone || unanswered ? "Close" : "Go back"}
          </button>
          <button
            className={`button ${action.look ?? "primary"}`}
            disabled={run.isPending || isDone}
          >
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
  const run = useRun();
  const offered = of.filter((action): action is Action =>
    Boolean(action && (action.onlyReads || !readOnly)),
  );
  function choose(action: Action) {
    if (action.fields || action.explain) return setAsking(action);
    if (run.isPending) return;
    const last = run.variables;
    const isRepeat = last?.action.label === action.label && mayBeDone(run.error);
    const requestId = isRepeat ? last.requestId : randomId();
    const onError = (error: Error) => toast(errorText(error, action), true);
    run.mutate({ action, answers: new Answers(), requestId }, { onError });
  }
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
            aria-disabled={run.isPending}
            onClickCapture={ignoreSecondClick}
            onClick={() => choose(action)}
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
