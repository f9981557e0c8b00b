// Replies that stay fresh while their page is visible.

import { QueryClient, useQuery } from "@tanstack/react-query";
import { type ApiError, perdure, send, temporal } from "./client";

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
const READ_TIMEOUT_MS = 60_000;
const lastTook = new Map<string, number>();

/** `interval` is in milliseconds, or false to load once. A null `body` holds the call back. */
const live =
  (call: typeof temporal) =>
  <T>(method: string, body: object | null = {}, interval: number | false = 2000) =>
    useQuery({
      queryKey: [method, body],
      enabled: body !== null,
      async queryFn() {
        const began = performance.now();
        const reply = await call<T>(method, body ?? {}, AbortSignal.timeout(READ_TIMEOUT_MS));
        lastTook.set(method, performance.now() - began);
        return reply;
      },
      refetchInterval: () =>
        interval && Math.max(interval, REST_PER_WORK * (lastTook.get(method) ?? 0)),
    });

export const useTemporal = live(temporal);
export const usePerdure = live(perdure);

export interface Access {
  keysEnforced: boolean;
  namespace: string | null;
  readOnly: boolean;
}

export const useAccess = () =>
  useQuery({ queryKey: ["access"], queryFn: () => send<Access>("access"), refetchInterval: 3000 });
