// A failure and its causes, with tracebacks that begin at the line of the user's that raised.

import { useState } from "react";
import { type Failure, valuesOf } from "../api/types";
import { plural } from "../lib/format";
import { Code, Values } from "./Code";

/** The server wraps a failure that it had to cut. */
const unwrapped = (failure: Failure) => (failure.serverFailureInfo && failure.cause) || failure;

export function headline(wrapped: Failure): string {
  const { applicationFailureInfo: info, message } = unwrapped(wrapped);
  return [info?.type, message].filter(Boolean).join(": ") || "No reason was given";
}

interface Frame {
  file: string;
  line: string;
  name: string;
  source: string;
}

const PYTHON_FRAME = /^ *File "(.+)", line (\d+), in (.+)(?:\n {4}(.*))?/gm;
const LIBRARY = /[/\\](site-packages|dist-packages|lib[/\\]python3[\d.]*)[/\\]|^<frozen/;

/** The innermost first. Other languages' traces have none, and are shown as they are. */
const framesOf = (trace: string): Frame[] =>
  Array.from(trace.matchAll(PYTHON_FRAME), ([, file = "", line = "", name = "", source = ""]) => ({
    file,
    line,
    name,
    source,
  })).reverse();

function Frames({ frames }: { frames: Frame[] }) {
  return frames.map(({ file, line, name, source }, n) => (
    <li key={n}>
      <div className="row">
        <strong>{name}</strong>
        <span className="muted clip" title={file}>
          {file.split(/[/\\]/).slice(-2).join("/")}:{line}
        </span>
      </div>
      {source && <code>{source}</code>}
    </li>
  ));
}

function Traceback({ trace }: { trace: string }) {
  const [isRaw, setRaw] = useState(false);
  const [hasLibraries, setLibraries] = useState(false);
  const frames = framesOf(trace);
  if (!frames.length) return <Code text={trace} />;
  const own = frames.filter((frame) => !LIBRARY.test(frame.file));
  const hidden = own.length && frames.length - own.length;
  return (
    <>
      {isRaw ? (
        <Code text={trace} />
      ) : (
        <ol className="frames" aria-label="Traceback, innermost call first">
          <Frames frames={hidden && !hasLibraries ? own : frames} />
        </ol>
      )}
      <small className="row trace-controls">
        {hidden > 0 && !isRaw && (
          <button className="link" onClick={() => setLibraries(!hasLibraries)}>
            {hasLibraries ? "Hide" : "Show"} {plural(hidden, "library frame")}
          </button>
        )}
        <button className="link" onClick={() => setRaw(!isRaw)}>
          {isRaw ? "Show frames" : "Show as text"}
        </button>
      </small>
    </>
  );
}

export function FailureView({ failure, isCause }: { failure: Failure; isCause?: boolean }) {
  const { stackTrace, cause, applicationFailureInfo, canceledFailureInfo } = unwrapped(failure);
  const details = (applicationFailureInfo ?? canceledFailureInfo)?.details;
  return (
    <div className="stack tight">
      <p className="error-line red">
        {isCause && <span className="muted">Caused by </span>}
        {headline(failure)}
      </p>
      {valuesOf(details).length > 0 && <Values of={details} />}
      {stackTrace && <Traceback trace={stackTrace} />}
      {cause && <FailureView failure={cause} isCause />}
    </div>
  );
}
