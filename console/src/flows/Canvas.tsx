import { Maximize, Minus, Plus } from "lucide-react";
import { useEffect, useLayoutEffect, useRef, useState } from "react";
import { useKeys } from "../lib/keys";
import { pan } from "./drag";
import { CanvasContext, type Gestures, type Mark, Marks } from "./marks";
import { type Flow, NO_STEPS } from "./model";
import { Sequence, Start } from "./Node";

interface CanvasProps {
  flow: Flow;
  marks: Map<string, Mark>;
  selected?: string;
  gestures: Gestures;
}

const clamp = (zoom: number) => Math.min(Math.max(zoom, 0.25), 1.5);

export const nodeOf = (id: string) =>
  document.querySelector<HTMLElement>(`.flow-canvas [data-step="${CSS.escape(id)}"]`);

export function Canvas({ flow, marks, selected, gestures }: CanvasProps) {
  const canvas = useRef<HTMLDivElement>(null);
  const latest = useRef(gestures);
  // The context never changes, since that would redraw every node.
  const [context] = useState(() => ({
    marks: new Marks(),
    gestures: {
      select: (id) => latest.current.select(id),
      open: (id) => latest.current.open(id),
      drag: (press, step) => latest.current.drag?.(press, step),
    } satisfies Gestures,
  }));
  useLayoutEffect(() => {
    latest.current = gestures;
    const all = new Map(marks);
    if (selected !== undefined) all.set(selected, { ...all.get(selected), isSelected: true });
    context.marks.set(all);
  });
  useEffect(() => {
    const node = selected === undefined ? null : nodeOf(selected);
    // Under the pointer, it must stay put for the second click of two.
    if (!node?.matches(":hover")) node?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [selected]);

  useLayoutEffect(() => {
    // Not :has() in the style sheet, which would restyle every node at each edit.
    document.body.classList.add("has-canvas");
    return () => document.body.classList.remove("has-canvas");
  }, []);

  const [zoom, setZoom] = useState(1);
  const drawnAt = useRef(zoom);
  useLayoutEffect(() => {
    const view = canvas.current!;
    const middle = view.scrollTop && view.scrollTop + view.clientHeight / 2;
    const top = (middle * zoom) / drawnAt.current - view.clientHeight / 2;
    view.scrollTo((view.scrollWidth - view.clientWidth) / 2, top);
    drawnAt.current = zoom;
  }, [zoom]);
  const zoomBy = (factor: number) => setZoom((old) => clamp(old * factor));
  function fit() {
    const view = canvas.current!;
    const { width, height } = view.firstElementChild!.getBoundingClientRect();
    const factor = Math.min(view.clientWidth / width, view.clientHeight / height);
    setZoom(clamp(Math.min(zoom * factor, 1)));
  }
  useKeys({
    "+": () => zoomBy(1.2),
    "=": () => zoomBy(1.2),
    "-": () => zoomBy(1 / 1.2),
    "0": () => setZoom(1),
    z: fit,
  });
  useEffect(() => {
    // React's own wheel listener is passive, and could not keep the browser from zooming too.
    canvas.current!.addEventListener("wheel", (wheel) => {
      if (!wheel.ctrlKey && !wheel.metaKey) return;
      wheel.preventDefault();
      zoomBy(Math.exp(-wheel.deltaY / 400));
    });
  }, []);

  return (
    <div className="flow-stage">
      <div
        ref={canvas}
        className={gestures.drag ? "flow-canvas is-editable" : "flow-canvas"}
        role="group"
        aria-label="Canvas"
        onPointerDown={(press) => press.pointerType === "mouse" && pan(press)}
      >
        <div className="flow-sheet" style={{ zoom }}>
          <CanvasContext value={context}>
            <Start inputs={flow.inputs} />
            <Sequence steps={flow.steps ?? NO_STEPS} />
          </CanvasContext>
          <span className="flow-end">End</span>
        </div>
      </div>
      <div className="flow-zoom card row">
        <button className="icon-button" aria-label="Zoom out" onClick={() => zoomBy(1 / 1.2)}>
          <Minus />
        </button>
        <button className="number" title="Actual size (0)" onClick={() => setZoom(1)}>
          {Math.round(zoom * 100)}%
        </button>
        <button className="icon-button" aria-label="Zoom in" onClick={() => zoomBy(1.2)}>
          <Plus />
        </button>
        <button className="icon-button" aria-label="Fit" title="Fit (Z)" onClick={fit}>
          <Maximize />
        </button>
      </div>
    </div>
  );
}
