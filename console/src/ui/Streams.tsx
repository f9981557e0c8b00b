// An execution's streams and kept logs, as they are written.

import { useEffect, useLayoutEffect, useRef, useState } from "react";
import { type ApiError, perdure, rest } from "../api/client";
import type { Chunks, StreamPage } from "../api/messages";
import type { Kind } from "../api/types";
import { count, millis, timeOfDay } from "../lib/format";
import { pretty } from "../lib/json";
import { Conversation, isConversation } from "./Conversation";
import { Card } from "./Page";
import { Notice } from "./States";

const LOGS = "perdure.logs";
const OF_AGENTS = ["conversation", "tokens"];
const MOST_CHUNKS = 5000; // of each stream; `perdure tail` prints them all
const MOST_CHARACTERS = 200_000;

interface Execution {
  kind: Kind;
  id: string;
  runId: string;
  /** The id of the one activity whose chunks to show, of a workflow's. */
  step?: string;
}

type Held = Map<string, Chunks[]>;

function withLatest(held: Held, added: Chunks[]): Held {
  const all = new Map(held);
  for (const name of new Set(added.map((entry) => entry.stream))) {
    const entries = [...(all.get(name) ?? []), ...added.filter(({ stream }) => stream === name)];
    let room = MOST_CHUNKS;
    const from = entries.findLastIndex((entry) => (room -= entry.values.length) <= 0);
    all.set(name, entries.slice(Math.max(from, 0)));
  }
  return all;
}

function useStreams({ kind, id, runId, step }: Execution) {
  const [held, setHeld] = useState<Held>(new Map());
  const [error, setError] = useState<ApiError>();
  useEffect(() => {
    const leaving = new AbortController();
    const isOwn = ({ source }: Chunks) => !step || source.replace(/@\d+$/, "").endsWith(`:${step}`);
    async function follow() {
      let cursor: object = { runId, last: MOST_CHUNKS };
      while (!leaving.signal.aborted) {
        // A browser has few connections to a server, so tabs out of sight must not hold them.
        while (document.hidden && !leaving.signal.aborted) await rest(500);
        try {
          const request = { kind, id, withOthers: true, ...cursor };
          const page: StreamPage = await perdure("ReadStreams", request, leaving.signal);
          if (page.entries.length) setHeld((old) => withLatest(old, page.entries.filter(isOwn)));
          setError(undefined);
          if (page.isOver) return;
          cursor = { runId: page.runId, after: page.after };
          if (!page.hasMore) await rest(100); // so that a busy stream is drawn in batches
        } catch (problem) {
          if (!leaving.signal.aborted) setError(problem as ApiError);
          await rest(2000);
        }
      }
    }
    void follow();
    return () => leaving.abort();
  }, [kind, id, runId, step]);
  return { held, error };
}

export function Streams({ isOpen, ...execution }: Execution & { isOpen?: boolean }) {
  const { held, error } = useStreams(execution);
  const isAgent = isConversation(held.get("conversation"));
  const others = [...held].filter(([name]) => !(isAgent && OF_AGENTS.includes(name)));
  return (
    <>
      {error && <Notice title="The streams are not up to date">{error.message}</Notice>}
      {isAgent && (
        <Conversation
          workflowId={execution.id}
          isOpen={Boolean(isOpen)}
          conversation={held.get("conversation")!}
          tokens={held.get("tokens") ?? []}
        />
      )}
      {others.map(([name, entries]) => {
        const [first, last] = [entries[0]!, entries.at(-1)!];
        const span = `${count(first.offset)} to ${count(last.offset + last.values.length - 1)}`;
        return (
          <Card key={name} title={name === LOGS ? "Logs" : `Stream ${name}`} aside={span}>
            <Tail text={name === LOGS ? logText(entries) : streamText(entries)} />
          </Card>
        );
      })}
    </>
  );
}

const writer = ({ source, attempt }: Chunks) => `${source}, attempt ${attempt}`;

/** Each writer's chunks go together. Pieces of text are joined, as a model's tokens need. */
function streamText(entries: Chunks[]): string {
  const texts = new Map<string, string>();
  for (const entry of entries) {
    const parts = entry.values.map((one) => (typeof one === "string" ? one : `${pretty(one)}\n`));
    texts.set(writer(entry), (texts.get(writer(entry)) ?? "") + parts.join(""));
  }
  return [...texts].map(([by, text]) => `— ${by}\n${text.trimEnd()}`).join("\n\n");
}

function logText(entries: Chunks[]): string {
  const lines = entries.flatMap((entry) =>
    entry.values.map((value) => {
      const { at, level, message } = Object(value);
      if (typeof message !== "string") return `[${writer(entry)}] (encoded)`;
      const text = message.replaceAll("\n", "\n  ");
      return `${timeOfDay(millis(String(at)))} ${level} [${writer(entry)}] ${text}`;
    }),
  );
  return lines.join("\n");
}

/** It keeps to the end, unless the reader has scrolled away from that. */
function Tail({ text }: { text: string }) {
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  return (
    <div className="code">
      <pre
        ref={box}
        tabIndex={0}
        onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) =>
          (isAtEnd.current = scrollTop + clientHeight > scrollHeight - 20)
        }
      >
        {text.length > MOST_CHARACTERS ? `…${text.slice(-MOST_CHARACTERS)}` : text}
      </pre>
    </div>
  );
}
