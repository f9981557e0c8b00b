import type { WorkflowInspection } from "../../api/messages";
import { capital, plural } from "../../lib/format";
import { Notice } from "../../ui/States";

/** What a run's history would not give away: signals that came to nothing, and its limits. */
export function Notices({ notes, isAtLimit }: WorkflowInspection) {
  const unread = Object.entries(notes.unreadSignals);
  return (
    <>
      {notes.warning && (
        <Notice
          tone={isAtLimit ? "red" : "amber"}
          title={isAtLimit ? "At a limit" : "Near a limit"}
        >
          {capital(notes.warning)}
        </Notice>
      )}
      {notes.droppedSignals.map(({ name, reason, eventIds }) => (
        <Notice
          key={name + reason}
          tone="red"
          title={`It dropped ${plural(eventIds.length, "signal")} named ${name}`}
        >
          {capital(reason)}
        </Notice>
      ))}
      {unread.length > 0 && (
        <Notice title="It has not read all its signals">
          {unread.map(([name, count]) => `${plural(count, "signal")} named ${name}`).join(", ")}
        </Notice>
      )}
    </>
  );
}
