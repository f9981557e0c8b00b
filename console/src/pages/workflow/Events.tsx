import { Download } from "lucide-react";
import { useState } from "react";
import { dateTime, duration, plural } from "../../lib/format";
import { Actions } from "../../ui/Actions";
import { Json } from "../../ui/Code";
import { headline } from "../../ui/Failure";
import { Inspector } from "../../ui/Inspector";
import { Card } from "../../ui/Page";
import { Rows } from "../../ui/Rows";
import { type About, downloadHistory, type HistoryEvent, type Run } from "./history";

const gist = (about: About) =>
  (about.failure && headline(about.failure)) ??
  about.activityType?.name ??
  about.workflowType?.name ??
  about.signalName ??
  about.markerName ??
  about.reason ??
  "";

/** The raw history. */
export function Events({ events, run }: { events: HistoryEvent[]; run: Run }) {
  const [search, setSearch] = useState("");
  const [chosen, setChosen] = useState<HistoryEvent>();
  const wanted = search.toLowerCase();
  const shown = events.filter(({ id, name, about }) =>
    `${id} ${name} ${gist(about)}`.toLowerCase().includes(wanted),
  );
  const began = events[0]?.at ?? 0;
  const save = () => downloadHistory(run);
  return (
    <div className="inspected">
      <Card flush>
        <div className="toolbar row">
          <input
            aria-label="Find an event"
            placeholder="Find an event"
            value={search}
            onChange={(event) => setSearch(event.target.value)}
          />
          <span className="grow number muted">{plural(shown.length, "event")}</span>
          <Actions of={[{ label: "Download", icon: Download, onlyReads: true, run: save }]} />
        </div>
        <Rows of={shown}>
          {(event) => (
            <button
              key={event.id}
              className="lane event row-link"
              aria-pressed={event === chosen}
              onClick={() => setChosen(event === chosen ? undefined : event)}
            >
              <span className="number muted">{event.id}</span>
              <span className={/failed|timed out/.test(event.name) ? "clip ink red" : "clip"}>
                {event.name}
              </span>
              <code className="clip muted">{gist(event.about)}</code>
              <span className="number muted" title={dateTime(event.at)}>
                +{duration(event.at - began)}
              </span>
            </button>
          )}
        </Rows>
      </Card>
      {chosen && (
        <Inspector title={`${chosen.id}. ${chosen.name}`} onClose={() => setChosen(undefined)}>
          <small className="muted">{dateTime(chosen.at)}</small>
          <Json value={chosen.about} />
        </Inspector>
      )}
    </div>
  );
}
