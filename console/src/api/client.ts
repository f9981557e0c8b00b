// Calls to the HTTP API. Each one is about the namespace in the page's address.

import { syncClock } from "../lib/clock";
import { parseExactly } from "../lib/json";

/** The path that the console is served under, with no slash at its end. */
export const root = new URL(document.baseURI).pathname.replace(/\/$/, "");
/** The path at which the page was opened, below `root`. */
export const openedAt = location.pathname.slice(root.length);
const inAddress = /^\/namespaces\/([^/]+)/.exec(openedAt)?.[1];
/** Empty until the address names one. Switching namespaces loads the page anew. */
export const namespace = inAddress ? decodeURIComponent(inAddress) : "";
export const homeOf = (name: string) => `${root}/namespaces/${encodeURIComponent(name)}`;
/** Who histories say took an action. */
export const identity = "console";

export class ApiError extends Error {
  constructor(
    message: string,
    /** HTTP's, or 0 if the server could not be reached. */
    readonly status: number,
  ) {
    super(message);
  }

  /** The server turned the request down. After any other error, it may have been carried out. */
  get isRefusal() {
    return (this.status >= 400 && this.status < 499 && this.status !== 408) || this.status === 501;
  }
}

// For this tab only, so that a key does not outlive the visit on a shared machine.
export const apiKey = {
  get: () => sessionStorage.getItem("perdure.key"),
  set: (key: string) => sessionStorage.setItem("perdure.key", key),
  forget: () => sessionStorage.removeItem("perdure.key"),
};

const TIMEOUT_MS = 15_000;

/** Without a `signal`, it gives up after `TIMEOUT_MS`. */
export async function send<T>(
  path: string,
  body?: object,
  { key = apiKey.get(), signal }: { key?: string | null; signal?: AbortSignal } = {},
): Promise<T> {
  const headers = new Headers({
    "content-type": "application/json",
    "perdure-parameter-names": "1",
  });
  if (key) headers.set("authorization", `Bearer ${key}`);
  const request = body && { method: "POST", body: JSON.stringify(body) };
  signal ??= AbortSignal.timeout(TIMEOUT_MS);
  function unanswered(): never {
    const why = signal?.aborted ? "did not answer in time" : "cannot be reached";
    throw new ApiError(`The server ${why}.`, 0);
  }
  const response = await fetch(`${root}/api/v1/${path}`, { headers, signal, ...request }).catch(
    unanswered,
  );
  syncClock(response.headers.get("date"));
  if (!response.headers.get("content-type")?.includes("json")) {
    // A proxy has answered in the server's place.
    const { status } = response;
    const what = [401, 403].includes(status) ? "did not allow this" : "is unavailable";
    throw new ApiError(`The server ${what} (HTTP ${status}).`, status);
  }
  const reply = parseExactly(await response.text().catch(unanswered));
  if (!response.ok) throw new ApiError((reply as { message: string }).message, response.status);
  return reply as T;
}

/** A method of Temporal's API, such as `temporal("ListSchedules")`. */
export const temporal = <T = object>(method: string, body: object = {}, signal?: AbortSignal) =>
  send<T>(`temporal/${method}`, { namespace, ...body }, { signal });

/** The same, for a method that is about no one namespace. */
export const operator = <T = object>(method: string, body: object = {}, signal?: AbortSignal) =>
  send<T>(`temporal/${method}`, body, { signal });

/** One of Perdure's own methods, named after its message in `perdure.protocol`. */
export const perdure = <T = object>(method: string, body: object = {}, signal?: AbortSignal) =>
  send<T>(`perdure/${method}`, { namespace, ...body }, { signal });

/** With payloads in their long form, to be sent back as they are stored. */
export const stored = <T>(path: string, body: object = {}, signal?: AbortSignal) =>
  send<T>(`${path}?noPayloadShorthand`, { namespace, ...body }, { signal });

export const rest = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** `crypto.randomUUID` is missing on plain HTTP beyond loopback. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
