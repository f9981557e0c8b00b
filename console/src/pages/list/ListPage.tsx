import { Inbox, ListFilter, X } from "lucide-react";
import { useRef, useState } from "react";
import { useNavigate } from "react-router";
import type { Execution, Health } from "../../api/messages";
import type { Kind } from "../../api/types";
import { usePerdure, useStaleness, useTemporal } from "../../api/queries";
import { compact, plural } from "../../lib/format";
import { useKeys } from "../../lib/keys";
import { useParams } from "../../lib/params";
import { typeFilter } from "../../lib/paths";
import { Actions } from "../../ui/Actions";
import { Card, Page, Tabs } from "../../ui/Page";
import { Paging } from "../../ui/Paging";
import { Empty, Loaded } from "../../ui/States";
import { bulkActions } from "../batches/bulkActions";
import { Executions, type OnFilter } from "./Executions";
import { countOf, type Counts, TABS, typedFilter, withStatuses } from "./filters";
import { startAction } from "./start";

const PAGE_SIZE = 50;

export function ListPage({ kind }: { kind: Kind }) {
  const navigate = useNavigate();
  const [{ status = "All", filter = "", page = "" }, change] = useParams();
  const [isLive, setLive] = useState(true);
  const isStale = Boolean(useStaleness());
  const attributes = useTemporal<{ customAttributes?: Record<string, string> }>(
    "ListSearchAttributes",
    {},
    false,
  ).data?.customAttributes;
  const times = Object.entries(attributes ?? {}).filter(([, type]) => type.endsWith("DATETIME"));
  const typed = typedFilter(
    kind,
    filter,
    times.map(([name]) => name),
  );
  const full = withStatuses(typed, TABS[kind][status]);
  const list = usePerdure<{ entries: Execution[]; nextPageToken: string }>(
    "ListExecutions",
    { kind, filter: full, pageToken: page, pageSize: PAGE_SIZE },
    isLive && 2000,
  );
  // These wait for the rows, which matter most.
  const later = (body: object) => (list.isPending ? null : body);
  const counts = usePerdure<Counts>(
    "CountExecutions",
    later({ kind, filter: typed }),
    isLive && 2000,
  ).data;
  const queues = usePerdure<Health>("GetHealth", counts ? {} : null, false).data?.queues ?? [];
  const tabs = Object.entries(TABS[kind]).map(([name, statuses]) => [
    name,
    <>
      {name} {counts && <small>{compact(countOf(counts, statuses))}</small>}
    </>,
  ]);
  const title = kind === "activity" ? "Activities" : "Workflows";
  const onFilter = (text: string) => change({ filter: text, page: "" });
  const sample = list.isError ? [] : (list.data?.entries ?? []);
  const matched = {
    open: sample.some((entry) => !entry.closedAt),
    failed: sample.some((entry) => TABS[kind].Failed!.includes(entry.status)),
    areSteps: sample.some((entry) => entry.workflow),
  };
  return (
    <Page
      title={title}
      actions={
        <>
          <Actions
            menuLabel="Bulk actions"
            of={sample.length ? bulkActions(kind, full, matched, navigate) : []}
          />
          <Actions of={[startAction(kind, navigate, queues)]} />
        </>
      }
    >
      <Tabs
        label="Status"
        options={Object.fromEntries(tabs)}
        value={status}
        onChange={(chosen) => change({ status: chosen === "All" ? "" : chosen, page: "" })}
      />
      <div className="row">
        <FilterBox key={filter} kind={kind} filter={filter} onFilter={onFilter} />
        <button className="button" aria-pressed={isLive} onClick={() => setLive(!isLive)}>
          <i className={`dot ${!isLive ? "gray" : isStale ? "amber" : "green"}`} />
          Live
        </button>
      </div>
      <Card flush>
        <Loaded query={list}>
          {({ entries }) =>
            entries.length ? (
              <Executions entries={entries} onFilter={onFilter} />
            ) : full || page ? (
              <Empty title={`No ${title.toLowerCase()} match`}>
                <p>
                  Text that is no filter is taken for a whole id. STARTS_WITH matches its start.
                </p>
                <button
                  className="button"
                  onClick={() => change({ filter: "", status: "", page: "" })}
                >
                  Show all
                </button>
              </Empty>
            ) : (
              <Empty icon={Inbox} title={`No ${title.toLowerCase()} yet`}>
                <p>
                  Start one here, or with <code>client.start(function, ...)</code>.
                  {kind === "activity" && " A workflow's activities are on its own page."}
                </p>
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {Boolean(page || list.data?.entries.length) && (
        <Paging next={list.data?.nextPageToken}>
          {list.data?.entries.length} of{" "}
          {counts ? plural(countOf(counts, TABS[kind][status]), kind) : "…"}
        </Paging>
      )}
    </Page>
  );
}

function FilterBox({ kind, filter, onFilter }: { kind: Kind; filter: string; onFilter: OnFilter }) {
  const input = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => input.current?.select() });
  return (
    <form
      role="search"
      className="filter grow"
      onSubmit={(event) => {
        event.preventDefault();
        onFilter(input.current?.value.trim() ?? "");
      }}
    >
      <ListFilter />
      <input
        ref={input}
        aria-label="Filter"
        defaultValue={filter}
        placeholder={`An id, or a filter such as ${typeFilter(kind, "sync")} AND TaskQueue = 'default'`}
        spellCheck={false}
        onKeyDown={(event) => event.key === "Escape" && event.currentTarget.blur()}
      />
      {filter ? (
        <button
          type="button"
          className="icon-button"
          aria-label="Clear"
          onClick={() => onFilter("")}
        >
          <X />
        </button>
      ) : (
        <kbd>/</kbd>
      )}
    </form>
  );
}
