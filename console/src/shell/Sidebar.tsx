import { Keyboard, LogOut, Search } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useNavigate } from "react-router";
import { apiKey, homeOf, namespace, perdure } from "../api/client";
import { useAccess, useTemporal } from "../api/queries";
import type { Kind } from "../api/types";
import { moveFocus, useKeys } from "../lib/keys";
import { executionPath } from "../lib/paths";
import { routes } from "../routes";
import { type Action, ActionDialog } from "../ui/Actions";
import { Badge } from "../ui/Badge";
import { Dialog } from "../ui/Dialog";
import { Facts } from "../ui/Page";
import { ThemeSwitch } from "./Theme";

const entries = routes.flatMap(({ path, nav }) => (nav ? [{ path, ...nav }] : []));
const rows = () => document.querySelectorAll<HTMLElement>("main .row-link");

export function Sidebar() {
  const navigate = useNavigate();
  const section = `/${useLocation().pathname.split("/")[1]}`;
  const access = useAccess().data;
  const [dialog, setDialog] = useState<"find" | "keys">();
  const close = () => setDialog(undefined);
  useKeys({
    ...Object.fromEntries(entries.map(({ key, path }) => [`g ${key}`, () => navigate(path)])),
    f: () => setDialog("find"),
    "?": () => setDialog("keys"),
    j: () => moveFocus(rows(), 1),
    k: () => moveFocus(rows(), -1),
  });
  const find: Action = {
    label: "Find",
    icon: Search,
    fields: { id: { label: "The id of an activity or a workflow", required: true } },
    async run(answers) {
      const id = answers.text("id").trim();
      const { kinds } = await perdure<{ kinds: [Kind] }>("FindExecution", { id });
      close();
      await navigate(executionPath(kinds[0], id));
      return null;
    },
  };
  return (
    <aside className="sidebar">
      <Link to="/" className="brand">
        <img src="logo.svg" alt="" width={24} height={24} />
        Perdure
      </Link>
      <NamespacePicker />
      <nav aria-label="Pages">
        <button onClick={() => setDialog("find")}>
          <Search />
          Find by id
          <kbd>F</kbd>
        </button>
        {entries.map(({ path, also, label, icon: Icon }) => (
          <Link key={path} to={path} aria-current={[path, also].includes(section) && "page"}>
            <Icon />
            {label}
          </Link>
        ))}
      </nav>
      {access?.readOnly && <Badge tone="gray">Read-only key</Badge>}
      <footer className="row">
        <ThemeSwitch />
        <span className="grow" />
        {access?.keysEnforced && (
          <button className="icon-button" aria-label="Sign out" title="Sign out" onClick={signOut}>
            <LogOut />
          </button>
        )}
        <button
          className="icon-button"
          aria-label="Keyboard shortcuts"
          title="Keyboard shortcuts"
          onClick={() => setDialog("keys")}
        >
          <Keyboard />
        </button>
      </footer>
      {dialog === "find" && <ActionDialog action={find} onClose={close} />}
      {dialog === "keys" && <Shortcuts onClose={close} />}
    </aside>
  );
}

function signOut() {
  apiKey.forget();
  location.assign(document.baseURI);
}

function NamespacePicker() {
  type Reply = { namespaces?: { namespaceInfo: { name: string } }[] };
  const all = { namespace: undefined, pageSize: 1000 };
  const listed = useTemporal<Reply>("ListNamespaces", all, false).data?.namespaces ?? [];
  const names = new Set([namespace, ...listed.map((entry) => entry.namespaceInfo.name)]);
  return (
    <label className="namespace">
      <small>Namespace</small>
      <select value={namespace} onChange={(event) => location.assign(homeOf(event.target.value))}>
        {[...names].sort().map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </label>
  );
}

function Shortcuts({ onClose }: { onClose: () => void }) {
  const keys = {
    ...Object.fromEntries(entries.map(({ label, key }) => [label, `g ${key}`])),
    "Find by id": "f",
    "Filter the list": "/",
    "Next and previous row": "j k",
    "Open the row": "Enter",
    "This help": "?",
  };
  const shown = Object.entries(keys).map(([label, presses]) => [
    label,
    presses.split(" ").map((key) => <kbd key={key}>{key}</kbd>),
  ]);
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <div className="dialog-body">
        <Facts of={Object.fromEntries(shown)} />
      </div>
    </Dialog>
  );
}
