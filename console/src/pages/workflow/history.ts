// A run's events. Each is fetched once: the pages that are stored, and then a long poll for more.

import { useEffect, useState } from "react";
import { type ApiError, namespace, send, temporal } from "../../api/client";
import type { Failure, Payloads } from "../../api/types";
import { enumWords, millis } from "../../lib/format";
import { download, pretty } from "../../lib/json";

/** The attributes that the console reads, from events of any type. */
export interface About {
  input?: Payloads;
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

export interface HistoryEvent {
  id: number;
  at: number;
  /** In words, such as "Timer fired". */
  name: string;
  about: About;
  summary?: string;
}

type Sent = {
  eventId: string;
  eventTime: string;
  eventType: string;
  userMetadata?: { summary?: unknown };
};
type HistoryPage = { history?: { events?: Sent[] }; nextPageToken?: string };

const read = (sent: Sent): HistoryEvent => ({
  id: Number(sent.eventId),
  at: millis(sent.eventTime),
  name: enumWords(sent.eventType, "TYPE"),
  summary: typeof sent.userMetadata?.summary === "string" ? sent.userMetadata.summary : undefined,
  about: Object(Object.entries(sent).find(([name]) => name.endsWith("EventAttributes"))?.[1]),
});

export interface Run {
  workflowId: string;
  runId: string;
}

const rest = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export function useHistory({ workflowId, runId }: Run) {
  const [events, setEvents] = useState<HistoryEvent[]>([]);
  const [error, setError] = useState<ApiError>();
  useEffect(() => {
    const leaving = new AbortController();
    async function follow() {
      let nextPageToken: string | undefined = "";
      while (nextPageToken !== undefined && !leaving.signal.aborted) {
        // A browser has few connections to a server, so tabs out of sight must not hold them.
        while (document.hidden && nextPageToken && !leaving.signal.aborted) await rest(500);
        try {
          const page: HistoryPage = await temporal(
            "GetWorkflowExecutionHistory",
            {
              execution: { workflowId, runId },
              nextPageToken,
              waitNewEvent: true,
              maximumPageSize: nextPageToken ? 1000 : 250, // the first rows are drawn sooner
            },
            leaving.signal,
          );
          const added = page.history?.events?.map(read) ?? [];
          if (added.length) setEvents((before) => [...before, ...added]);
          setError(undefined);
          nextPageToken = page.nextPageToken;
          if (added.length < 100) await rest(250); // so that a busy run is drawn in batches
        } catch (problem) {
          setError(problem as ApiError);
          await rest(2000);
        }
      }
    }
    void follow();
    return () => leaving.abort();
  }, [workflowId, runId]);
  return { events, error };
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
