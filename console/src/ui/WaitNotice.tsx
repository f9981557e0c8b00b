import { CirclePause, Clock, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import type { Wait } from "../api/messages";
import { capital } from "../lib/format";
import { toneOf } from "./Badge";
import { Notice } from "./States";

const TITLES: Record<string, string> = {
  failing: "It keeps failing",
  blocked: "Blocked until its code is fixed",
  no_worker: "Waiting for a worker",
  unknown_name: "No worker knows this name",
  paused: "Paused",
  limited: "Waiting at a limit",
  delayed: "Waiting for its start time",
  straggling: "Waiting for its last attempt to stop",
};

/** Why an open execution is not getting on. */
export function WaitNotice({ wait, aside }: { wait: Wait; aside?: ReactNode }) {
  const icon = { paused: CirclePause, delayed: Clock }[wait.kind] ?? TriangleAlert;
  const title = TITLES[wait.kind] ?? "Held back";
  const toLimits = wait.kind === "limited" && (
    <Link className="button" to="/limits">
      Open limits
    </Link>
  );
  return (
    <Notice icon={icon} tone={toneOf(wait.kind)} title={title} aside={toLimits || aside}>
      {capital(wait.text)}
    </Notice>
  );
}
