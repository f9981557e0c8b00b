import { ChevronRight, ChevronsLeft, Inbox, ListFilter, X } from "lucide-react";
import { useRef, useState } from "react";
import { Link, useNavigate } from "react-router";
import type { Health } from "../../api/insight";
import { usePerdure } from "../../api/queries";
import type { Execution, Kind } from "../../api/types";
import { capital, plural } from "../../lib/format";
import { useKeys } from "../../lib/keys";
import { useParams } from "../../lib/params";
import { executionPath, quoted, typeFilter } from "../../lib/paths";
import { Actions } from "../../ui/Actions";
import { Status } from "../../ui/Badge";
import { Card, Page, Tabs } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/States";
import { Elapsed, Time } from "../../ui/Time";
import { bulkActions } from "../batches/bulkActions";
import { fullFilter, STATUSES } from "./filters";
import { startAction } from "./start";

const PAGE_SIZE = 50;

export function ListPage({ kind }: { kind: Kind }) {
  const navigate = useNavigate();
  const [{ status = "All", filter = "", page = "" }, change] = useParams();
  const [isLive, setLive] = useState(true);
  const full = fullFilter(kind, status, filter);
  const list = usePerdure<{ entries: Execution[]; nextPageToken: string }>(
    "ListExecutions",
    { kind, filter: full, pageToken: page, pageSize: PAGE_SIZE },
    isLive && 2000,
  );
  const queues = usePerdure<Health>("GetHealth", {}, false).data?.queues ?? [];
  const title = kind === "activity" ? "Activities" : "Workflows";
  const onFilter = (text: string) => change({ filter: text, page: "" });
  const canBulk = !list.isError && Boolean(list.data?.entries.length);
  return (
    <Page
      title={title}
      actions={
        <>
          <Actions menuLabel="Bulk actions" of={canBulk ? bulkActions(kind, full, navigate) : []} />
          <Actions of={[startAction(kind, navigate, { queues })]} />
        </>
      }
    >
      <Tabs
        label="Status"
        options={Object.fromEntries(Object.keys(STATUSES[kind]).map((name) => [name, name]))}
        value={status}
        onChange={(chosen) => change({ status: chosen === "All" ? "" : chosen, page: "" })}
      />
      <div className="row">
        <FilterBox key={filter} kind={kind} filter={filter} onFilter={onFilter} />
        <button className="button" aria-pressed={isLive} onClick={() => setLive(!isLive)}>
          <i className={isLive ? "dot green" : "dot gray"} />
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
                <p>A single word is taken for a whole id. STARTS_WITH matches the start of one.</p>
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
        <nav className="row" aria-label="Paging">
          <span className="grow muted">
            {plural(list.data?.entries.length ?? 0, kind)} shown, open ones first
          </span>
          <button className="button" disabled={!page} onClick={() => change({ page: "" })}>
            <ChevronsLeft /> First
          </button>
          <button
            className="button"
            disabled={!list.data?.nextPageToken}
            onClick={() => change({ page: list.data?.nextPageToken ?? "" })}
          >
            Next <ChevronRight />
          </button>
        </nav>
      )}
    </Page>
  );
}

type OnFilter = (text: string) => void;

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

function Executions({ entries, onFilter }: { entries: Execution[]; onFilter: OnFilter }) {
  const narrow = (text: string, filter: string) => (
    <button className="narrow clip" title={`Show only ${text}`} onClick={() => onFilter(filter)}>
      {text}
    </button>
  );
  return (
    <table className="wide">
      <thead>
        <tr>
          <th style={{ width: 156 }}>Status</th>
          <th>Id</th>
          <th style={{ width: "19%" }}>Type</th>
          <th style={{ width: "12%" }}>Queue</th>
          <th className="number" style={{ width: 100 }}>
            Started
          </th>
          <th className="number" style={{ width: 100 }}>
            Duration
          </th>
        </tr>
      </thead>
      <tbody>
        {entries.map(({ kind, id, runId, type, queue, status, wait, createdAt, closedAt }) => (
          <tr key={runId}>
            <td>
              <Status status={status} wait={wait} />
            </td>
            <td className="clip">
              <Link className="row-link" to={executionPath(kind, id, runId)}>
                <strong>{id}</strong>
              </Link>
              {wait && wait.text !== "it is paused" && (
                <small className="reason clip muted">{capital(wait.text)}</small>
              )}
            </td>
            <td>{narrow(type, typeFilter(kind, type))}</td>
            <td className="muted">{narrow(queue, `TaskQueue = ${quoted(queue)}`)}</td>
            <td className="number muted">
              <Time at={createdAt} />
            </td>
            <td className="number muted">
              <Elapsed from={createdAt} to={closedAt} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
