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

/** `refetchInterval` is in milliseconds, or false to load once. */
const live =
  (call: typeof temporal) =>
  <T>(method: string, body: object = {}, refetchInterval: number | false = 2000) =>
    useQuery({ queryKey: [method, body], queryFn: () => call<T>(method, body), refetchInterval });

export const useTemporal = live(temporal);
export const usePerdure = live(perdure);

export interface Access {
  keysEnforced: boolean;
  namespace: string | null;
  readOnly: boolean;
}

export const useAccess = () =>
  useQuery({ queryKey: ["access"], queryFn: () => send<Access>("access"), refetchInterval: 3000 });
