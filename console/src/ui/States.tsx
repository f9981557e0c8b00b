// What stands in for data: loading, nothing there, and errors.

import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, Lock, type LucideIcon, SearchX, TriangleAlert, Unplug } from "lucide-react";
import { type ReactNode, useRef } from "react";
import { capital } from "../lib/format";
import type { Tone } from "./Badge";

interface MessageProps {
  icon?: LucideIcon;
  tone?: Tone;
  title: string;
  children?: ReactNode;
}

export function Empty({ icon: Icon = SearchX, tone = "gray", title, children }: MessageProps) {
  return (
    <div className="empty">
      <span className={`emblem ${tone}`}>
        <Icon />
      </span>
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function Notice(props: MessageProps & { aside?: ReactNode }) {
  const { icon: Icon = TriangleAlert, tone = "amber", title, aside, children } = props;
  return (
    <div className={`notice ${tone}`} role="status">
      <Icon />
      <div className="grow">
        <strong>{title}</strong>
        {children}
      </div>
      {aside}
    </div>
  );
}

const TITLES: Record<number, string> = {
  0: "No connection",
  400: "That did not work",
  401: "Not signed in",
  403: "Not allowed",
  404: "Not found",
  502: "The server is unavailable",
  503: "The server is unavailable",
  504: "The server is unavailable",
};

interface LoadedProps<T> {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}

/** Data that has once loaded stays on show while the server is away. */
export function Loaded<T>({ query, children }: LoadedProps<T>) {
  const { data } = query;
  // A query without data forgets its error each time that it asks again.
  const lastError = useRef(query.error);
  if (query.error || !query.errorUpdateCount || data !== undefined) lastError.current = query.error;
  const error = lastError.current;
  if (error && (data === undefined || (error.status >= 400 && error.status < 429))) {
    return (
      <div role="alert">
        <Empty
          icon={
            { 401: Lock, 403: Lock, 404: SearchX }[error.status] ??
            (error.isRefusal ? CircleAlert : Unplug)
          }
          tone={error.status === 404 ? "gray" : "red"}
          title={TITLES[error.status] ?? "Something went wrong"}
        >
          <p>{capital(error.message)}</p>
          <button className="button" onClick={() => query.refetch()}>
            Try again
          </button>
        </Empty>
      </div>
    );
  }
  if (data !== undefined) return children(data);
  return (
    <div className="skeleton" role="progressbar" aria-label="Loading">
      <i />
      <i />
      <i />
    </div>
  );
}
