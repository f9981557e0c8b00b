import { activityInfo, ApplicationFailure, heartbeat } from "@temporalio/activity";

/** Copies ten rows an attempt, resuming from its heartbeat, and fails until it has thirty. */
export async function copyRows(): Promise<string> {
  const { attempt, heartbeatDetails } = activityInfo();
  const done = (heartbeatDetails ?? 0) + 10;
  heartbeat(done);
  if (done < 30) throw new Error("connection lost");
  return `${done} rows in ${attempt} attempts`;
}

export async function refuse(): Promise<string> {
  throw ApplicationFailure.nonRetryable("no such card", "Declined");
}
