// Replies that stay fresh while their page is visible.

import { QueryClient, useQuery } from "@tanstack/react-query";
import { useNow } from "../lib/clock";
import { ApiError, operator, perdure, send, temporal } from "./client";

declare module "@tanstack/react-query" {
  interface Register {
    defaultError: ApiError;
  }
}

export const queries = new QueryClient({
  defaultOptions: {
    // The server may well be on this machine, so being offline is no reason to stop.
    queries: { retry: false, refetchInterval: 2000, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

// However large the database, a page keeps the server busy for a small share of the time.
const REST_PER_WORK = 10;
const LONGEST_REST_MS = 30_000;
const READ_TIMEOUT_MS = 60_000;
const RETRY_MS = 2000;
const LATE_AFTER_MS = 4000;
const took = new Map<string, number[]>();
const lateAt = new Map<object, number>(); // for each call that is under way

/** The quicker of its last two calls, so that one stall does not slow the page. */
const usualTime = (method: string) => Math.min(...(took.get(method) ?? [0]));

async function timed<T>(method: string, call: (signal: AbortSignal) => Promise<T>) {
  const [began, ticket] = [performance.now(), {}];
  if (took.has(method)) lateAt.set(ticket, began + LATE_AFTER_MS + 2 * usualTime(method));
  try {
    const reply = await call(AbortSignal.timeout(READ_TIMEOUT_MS));
    took.set(method, [took.get(method)?.at(-1) ?? 0, performance.now() - began]);
    return reply;
  } finally {
    lateAt.delete(ticket);
  }
}

/** `interval` is in milliseconds, or false to load once. A null `body` holds the call back. */
const live =
  (call: typeof temporal) =>
  <T>(method: string, body: object | null = {}, interval: number | false = 2000) =>
    useQuery({
      queryKey: [method, body],
      enabled: body !== null,
      queryFn: () => timed(method, (signal) => call<T>(method, body ?? {}, signal)),
      refetchInterval({ state: { error } }) {
        if (error && !error.isRefusal) return RETRY_MS; // even a reply that is loaded only once
        const rest = Math.min(REST_PER_WORK * usualTime(method), LONGEST_REST_MS);
        return interval && Math.max(interval, rest);
      },
    });

/** Why what is on show may be out of date, if it may. */
export function useStaleness(): string | undefined {
  useNow();
  const shown = queries.getQueryCache().findAll({ type: "active" });
  const errors = shown.map(({ state }) => state.data !== undefined && state.error);
  const failure = errors.find((error) => error instanceof ApiError && !error.isRefusal);
  if (failure) return failure.message;
  const isLate = [...lateAt.values()].some((at) => at < performance.now());
  return isLate ? "It is taking much longer than usual." : undefined;
}

export const useTemporal = live(temporal);
export const useOperator = live(operator);
export const usePerdure = live(perdure);

export interface Access {
  keysEnforced: boolean;
  namespace: string | null;
  readOnly: boolean;
  /** What a worker on the server's machine passes as --db. */
  workerUrl: string;
}

export const useAccess = () =>
  useQuery({
    queryKey: ["access"],
    queryFn: () => timed("access", (signal) => send<Access>("access", undefined, { signal })),
    refetchInterval: 3000,
  });
