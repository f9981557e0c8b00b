import { useQuery } from "@tanstack/react-query";
import { Download, FileCode, Play, Redo2, Undo2, Upload } from "lucide-react";
import { useState } from "react";
import { useSearchParams } from "react-router";
import { perdure } from "../api/client";
import { useAccess, usePerdure } from "../api/queries";
import { capital, plural } from "../lib/format";
import { download } from "../lib/json";
import { Badge } from "../ui/Badge";
import { Loaded, Notice } from "../ui/States";
import { toast } from "../ui/Toasts";
import { type Catalogue, type Checked, chooseFlowFile, parseFlow, type Stored } from "./api";
import { Bar, Tool } from "./Bar";
import { Canvas } from "./Canvas";
import { useChecked, useSaving } from "./draft";
import { dragStep } from "./drag";
import { useEditor } from "./editor";
import { focusSoon } from "./focus";
import { Inspector } from "./Inspector";
import { Leaving } from "./Leaving";
import type { Mark } from "./marks";
import { Palette } from "./Palette";
import { RunDialog } from "./RunDialog";
import { VersionBadge } from "./VersionBadge";
import "./canvas.css";
import "./panes.css";

const complain = (error: Error) => toast(error.message, true);

export default function DesignerPage() {
  const name = useSearchParams()[0].get("name") ?? "";
  // Read once for each visit: after that the page holds the draft, and a save finds any conflict.
  const query = useQuery({
    queryKey: ["draft", name],
    queryFn: () => perdure<Stored>("GetFlow", { name, draft: true }),
    refetchInterval: false,
    staleTime: Infinity,
    gcTime: 0,
  });
  return <Loaded query={query}>{(stored) => <Designer key={name} stored={stored} />}</Loaded>;
}

function Designer({ stored }: { stored: Stored }) {
  const [initial] = useState(() => parseFlow(stored.document));
  const [tab, setTab] = useState("python");
  const [isAsking, setAsking] = useState(false);
  const canWrite = !useAccess().data?.readOnly;
  const catalogue = usePerdure<Catalogue>("GetCatalogue", {}, 5000).data;
  const editor = useEditor(initial, openProperties);
  const { flow, history } = editor;
  const saving = useSaving(flow, stored.summary, canWrite);
  const checked = useChecked(flow, tab === "properties" ? editor.step?.id : "");
  const errors = checked?.problems.filter((problem) => !problem.isWarning).length ?? 0;
  const { summary, trouble } = saving;
  const isChanged = summary.isChanged || saving.isDirty;

  const marks = new Map<string, Mark>();
  for (const problem of checked?.problems ?? []) {
    marks.set(problem.step, { problems: [...(marks.get(problem.step)?.problems ?? []), problem] });
  }

  function openProperties() {
    setTab("properties");
    focusSoon(() => document.querySelector<HTMLElement>(".flow-pane :is(input, textarea)"));
  }

  /** As of now, since the last verdict can be a keystroke behind. */
  const checkNow = (withChildren = false) =>
    perdure<Checked>("CheckFlow", { document: JSON.stringify(flow), withChildren });

  async function ifSound(action: () => unknown) {
    const unclear = document.querySelector<HTMLElement>(".flow-pane .is-unclear input");
    unclear?.focus();
    if (unclear) throw new Error("Correct this field first.");
    const count = (await checkNow()).problems.filter((problem) => !problem.isWarning).length;
    if (!count) return action();
    setTab("problems");
    throw new Error(`Fix ${plural(count, "error")} first.`);
  }

  async function publish() {
    const { version } = await saving.publish();
    toast(version > summary.version ? `Published version ${version}.` : "Nothing has changed.");
  }

  async function importFile() {
    const imported = await chooseFlowFile();
    history.change(() => ({ ...imported, name: flow.name }));
  }

  async function exportAs(kind: "document" | "code") {
    const now = await checkNow(kind === "code");
    if (kind === "code") download(`${flow.name}.py`, now.code, "text/x-python");
    else download(`${flow.name}.flow.json`, now.document || JSON.stringify(flow, null, 2));
  }

  const state = !canWrite
    ? "Read-only"
    : trouble
      ? "Not saved"
      : saving.isDirty
        ? "Saving…"
        : "Saved";
  return (
    <div className="flow-page">
      <Bar
        title={flow.name}
        up={["Flows", "/flows"]}
        status={
          <>
            <VersionBadge version={summary.version} isChanged={isChanged} />
            {errors > 0 && (
              <button className="row" onClick={() => setTab("problems")}>
                <Badge tone="red">{plural(errors, "error")}</Badge>
              </button>
            )}
            <small className="muted" role="status">
              {state}
            </small>
          </>
        }
      >
        <Tool label="Undo" icon={Undo2} disabled={!history.canUndo} onClick={history.undo} />
        <Tool label="Redo" icon={Redo2} disabled={!history.canRedo} onClick={history.redo} />
        <hr />
        <Tool label="Import" icon={Upload} onClick={() => importFile().catch(complain)} />
        <Tool label="Export" icon={Download} onClick={() => exportAs("document").catch(complain)} />
        <Tool
          label="Download the Python"
          icon={FileCode}
          onClick={() => ifSound(() => exportAs("code")).catch(complain)}
        />
        <hr />
        <button
          className="button"
          disabled={!canWrite}
          onClick={() => ifSound(publish).catch(complain)}
        >
          Publish
        </button>
        <button
          className="button primary"
          disabled={!canWrite}
          onClick={() => ifSound(() => setAsking(true)).catch(complain)}
        >
          <Play /> Run
        </button>
      </Bar>
      {trouble?.theirs ? (
        <Notice
          title="Someone else has saved this flow"
          aside={
            <>
              <button
                className="button"
                onClick={() => {
                  const theirs = saving.adopt(trouble.theirs!);
                  history.change(() => theirs);
                }}
              >
                Load theirs
              </button>
              <button
                className="button"
                onClick={() => saving.save(trouble.theirs!.summary.revision)}
              >
                Keep mine
              </button>
            </>
          }
        >
          Your changes are not saved. If you load theirs, Undo brings yours back.
        </Notice>
      ) : (
        trouble && <Notice title="The draft is not saved">{capital(trouble.message)}</Notice>
      )}
      <div className="flow-body">
        <Palette catalogue={catalogue} onAdd={editor.add} />
        <Canvas
          flow={flow}
          marks={marks}
          selected={editor.selected}
          gestures={{
            select: editor.select,
            open: openProperties,
            drag: (press, step) =>
              dragStep(press, (to) => editor.moveTo(step, to), press.currentTarget.parentElement!),
          }}
        />
        <Inspector
          editor={editor}
          checked={checked}
          catalogue={catalogue}
          tab={tab}
          onTab={setTab}
        />
      </div>
      <Leaving hasEdits={saving.hasEdits} save={async () => canWrite && saving.save()} />
      {isAsking && (
        <RunDialog flow={flow} publish={saving.publish} onClose={() => setAsking(false)} />
      )}
    </div>
  );
}
