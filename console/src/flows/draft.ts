// Keeps the server's draft, and its verdict on it, in step with the page.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { type ApiError, perdure } from "../api/client";
import { type Checked, parseFlow, type Stored, type Summary } from "./api";
import type { Flow } from "./model";

const SAVE_AFTER_MS = 600;
const RETRY_AFTER_MS = 3000;
const CHECK_AFTER_MS = 150;

export function useSaving(flow: Flow, first: Summary, isAllowed: boolean) {
  const [saved, setSaved] = useState({ flow, summary: first });
  const [trouble, setTrouble] = useState<{ message: string; theirs?: Stored; flow: Flow }>();
  const last = useRef(saved);
  const queue = useRef(Promise.resolve(true));
  const unanswered = useRef(new Set<string>());
  const isDirty = flow !== saved.flow;

  function settle(flow: Flow, summary: Summary) {
    setSaved((last.current = { flow, summary }));
    setTrouble(undefined);
    unanswered.current.clear();
  }

  /** A save that got no answer may have been carried out, and is then no conflict. */
  async function isOwn({ document }: Stored) {
    const written = (sent: string) =>
      perdure<Checked>("CheckFlow", { document: sent }).then((one) => one.document, String);
    return (await Promise.all([...unanswered.current].map(written))).includes(document);
  }

  async function send(revision: number): Promise<boolean> {
    const document = JSON.stringify(flow);
    try {
      settle(flow, await perdure<Summary>("SaveFlow", { document, revision }));
      return true;
    } catch (error) {
      const now = await perdure<Stored>("GetFlow", { name: flow.name, draft: true }).catch(
        (refusal: ApiError) => refusal,
      );
      const isGone = "status" in now && now.status === 404;
      const theirs = "summary" in now && now.summary.revision !== revision ? now : undefined;
      if (theirs && (await isOwn(theirs))) return send(theirs.summary.revision);
      if (!(error as ApiError).isRefusal) unanswered.current.add(document);
      const message = isGone ? "This flow has been deleted." : (error as Error).message;
      setTrouble({ message, theirs, flow });
      return false;
    }
  }

  /** One at a time, since each needs the revision that the last one made. */
  const save = (revision?: number) =>
    (queue.current = queue.current.then(() => send(revision ?? last.current.summary.revision)));

  const isDue = isDirty && isAllowed && !trouble?.theirs;
  const saveIfDue = useEffectEvent(() => void (isDue && save()));
  useEffect(() => {
    const timer = setTimeout(saveIfDue, trouble?.flow === flow ? RETRY_AFTER_MS : SAVE_AFTER_MS);
    return () => clearTimeout(timer);
  }, [flow, saved, trouble]);
  useEffect(() => {
    const ask = (event: Event) => isDirty && isAllowed && event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [isDirty, isAllowed]);

  return {
    summary: saved.summary,
    isDirty,
    /** As of now, since a save may have ended after the page was last drawn. */
    hasEdits: () => flow !== last.current.flow,
    trouble: isDirty || trouble?.theirs ? trouble : undefined,
    save,
    /** Gives the other draft, to be put on the page. */
    adopt(theirs: Stored) {
      const adopted = parseFlow(theirs.document);
      settle(adopted, theirs.summary);
      return adopted;
    },
    async publish() {
      // Even with no edits, so that a stale page cannot publish over someone else's work.
      if (!(await save())) throw new Error("The draft is not saved, so it was not published.");
      const summary = await perdure<Summary>("PublishFlow", { document: JSON.stringify(flow) });
      // The revision stays this page's own, or its next save could overwrite someone else's.
      settle(last.current.flow, { ...summary, revision: last.current.summary.revision });
      return summary;
    },
  };
}

export function useChecked(flow: Flow, focus = "", version = 0) {
  const [settled, setSettled] = useState(flow);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(flow), CHECK_AFTER_MS);
    return () => clearTimeout(timer);
  }, [flow]);
  const body = { document: JSON.stringify(settled), focus, version };
  const { data } = useQuery({
    queryKey: ["CheckFlow", body],
    queryFn: () => perdure<Checked>("CheckFlow", body),
    placeholderData: keepPreviousData,
    refetchInterval: version ? false : 5000, // a worker may have registered an activity
    gcTime: 0,
  });
  // While the document cannot be read, the last code stays on show.
  const readable = useRef(data);
  if (data?.document) readable.current = data;
  return data && { ...(readable.current ?? data), problems: data.problems };
}
