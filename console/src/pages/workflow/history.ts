// A run's events. Each is fetched once: the pages that are stored, and then a long poll for more.

import { useEffect, useState } from "react";
import { type ApiError, namespace, perdure, rest, send, temporal } from "../../api/client";
import type { Failure, Payloads } from "../../api/types";
import { enumWords, millis } from "../../lib/format";
import { download, pretty } from "../../lib/json";

/** The attributes that the console reads, from events of any type. */
export interface About {
  /** A Nexus operation has one value, in place of a list. So has its result. */
  input?: Payloads;
  inputNames?: string[];
  result?: Payloads;
  details?: Record<string, Payloads>;
  failure?: Failure;
  reason?: string;
  attempt?: number;
  activityId?: string;
  activityType?: { name: string };
  workflowId?: string;
  workflowType?: { name: string };
  workflowExecution?: { workflowId: string; runId?: string };
  endpoint?: string;
  service?: string;
  operation?: string;
  timerId?: string;
  startToFireTimeout?: string;
  signalName?: string;
  markerName?: string;
  acceptedRequest?: { input?: { name?: string; args?: Payloads } };
  outcome?: { success?: Payloads; failure?: Failure };
  scheduledEventId?: string;
  startedEventId?: string;
  initiatedEventId?: string;
  acceptedEventId?: string;
  originalExecutionRunId?: string;
  continuedExecutionRunId?: string;
  newExecutionRunId?: string;
}

/** To an execution, which may be in another namespace. */
export interface EventLink {
  workflowEvent?: { namespace: string; workflowId: string; runId?: string };
  activity?: { namespace: string; activityId: string; runId?: string };
}

export interface HistoryEvent {
  id: number;
  at: number;
  /** In words, such as "Timer fired". */
  name: string;
  about: About;
  summary?: string;
  links?: EventLink[];
}

type Sent = {
  eventId: string;
  eventTime: string;
  eventType: string;
  userMetadata?: { summary?: unknown };
  links?: EventLink[];
};
type HistoryPage = { history?: { events?: Sent[] }; nextPageToken?: string };

const read = (sent: Sent): HistoryEvent => ({
  id: Number(sent.eventId),
  at: millis(sent.eventTime),
  name: enumWords(sent.eventType, "TYPE"),
  summary: typeof sent.userMetadata?.summary === "string" ? sent.userMetadata.summary : undefined,
  links: sent.links,
  about: Object(Object.entries(sent).find(([name]) => name.endsWith("EventAttributes"))?.[1]),
});

export interface Run {
  workflowId: string;
  runId: string;
}

interface Page {
  events?: Sent[];
  /** For the next request. There is none once the run has closed. */
  cursor?: object;
  /** The events below this one have been covered. */
  nextId?: number;
  /** Milliseconds until the next request, so that a busy run is drawn in batches. */
  pause: number;
}

type Read = (run: Run, cursor: object | undefined, signal: AbortSignal) => Promise<Page>;

const readWhole: Read = async (execution, cursor, signal) => {
  const maximumPageSize = cursor ? 1000 : 250; // the first rows are drawn sooner
  const request = { execution, ...cursor, waitNewEvent: true, maximumPageSize };
  const page: HistoryPage = await temporal("GetWorkflowExecutionHistory", request, signal);
  const { history: { events = [] } = {}, nextPageToken } = page;
  const next = nextPageToken ? { nextPageToken } : undefined;
  return { events, cursor: next, pause: events.length < 100 ? 250 : 0 };
};

const readOutline: Read = async ({ runId }, cursor, signal) => {
  type Outline = HistoryPage & {
    nextId: number;
    open: number[];
    hasMore: boolean;
    isOver: boolean;
  };
  const page: Outline = await perdure("GetOutline", { runId, ...cursor }, signal);
  const { nextId, open } = page;
  const next = page.isOver ? undefined : { fromId: nextId, open };
  return { events: page.history?.events, cursor: next, nextId, pause: page.hasMore ? 0 : 1000 };
};

/** With `isOutline`, the items of large maps are left out. `covered` counts those too. */
export function useHistory({ workflowId, runId }: Run, isOutline: boolean) {
  const [held, setHeld] = useState({ events: [] as HistoryEvent[], covered: 0 });
  const [error, setError] = useState<ApiError>();
  useEffect(() => {
    const leaving = new AbortController();
    async function follow() {
      let cursor: object | undefined;
      while (!leaving.signal.aborted) {
        // A browser has few connections to a server, so tabs out of sight must not hold them.
        while (document.hidden && cursor && !leaving.signal.aborted) await rest(500);
        try {
          const readPage = isOutline ? readOutline : readWhole;
          const page = await readPage({ workflowId, runId }, cursor, leaving.signal);
          const [added, isFirst] = [page.events?.map(read) ?? [], !cursor];
          if (leaving.signal.aborted) return;
          if (added.length || page.nextId)
            setHeld((before) => {
              const kept = isFirst ? [] : before.events;
              const events = added.length ? [...kept, ...added] : kept;
              return { events, covered: page.nextId ? page.nextId - 1 : events.length };
            });
          setError(undefined);
          if (!(cursor = page.cursor)) return;
          await rest(page.pause);
        } catch (problem) {
          if (!leaving.signal.aborted) setError(problem as ApiError);
          await rest(2000);
        }
      }
    }
    void follow();
    return () => leaving.abort();
  }, [workflowId, runId, isOutline]);
  return { ...held, error };
}

const DOWNLOAD_TIMEOUT_MS = 120_000; // for each page

/** In the form that Temporal's SDKs replay. */
export async function downloadHistory(execution: Run) {
  const events: Sent[] = [];
  let nextPageToken: string | undefined;
  do {
    const request = { page: { namespace, execution, nextPageToken, maximumPageSize: 1000 } };
    const page: HistoryPage = await send("perdure/GetWholeHistory?noPayloadShorthand", request, {
      signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS),
    });
    events.push(...(page.history?.events ?? []));
    nextPageToken = page.nextPageToken;
  } while (nextPageToken);
  download(`${execution.workflowId}.history.json`, pretty({ events }));
  return "Downloaded";
}
