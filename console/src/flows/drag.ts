// Dragging with a pointer. It works on the DOM directly, so that a move redraws no step.

import type { PointerEvent as Press } from "react";
import type { Place } from "./edits";

const SLACK_PX = 5;
const EDGE_PX = 48;

/** Calls `onMove` once the pointer has really moved, and `onEnd` only after that. */
function follow(press: Press, onMove: (at: PointerEvent) => void, onEnd: (ok: boolean) => void) {
  if (press.button !== 0) return;
  const listening = new AbortController();
  const { signal } = listening;
  let hasMoved = false;
  function end(ok: boolean) {
    listening.abort();
    if (!hasMoved) return;
    // The release would otherwise count as a click on what was dragged.
    const swallow = { capture: true, once: true, signal: AbortSignal.timeout(50) };
    addEventListener("click", (click) => click.stopPropagation(), swallow);
    onEnd(ok);
  }
  function moved(at: PointerEvent) {
    hasMoved ||= Math.hypot(at.clientX - press.clientX, at.clientY - press.clientY) > SLACK_PX;
    if (hasMoved) onMove(at);
  }
  addEventListener("pointermove", moved, { signal });
  addEventListener("pointerup", () => end(true), { signal });
  addEventListener("pointercancel", () => end(false), { signal });
  addEventListener("keydown", (key) => key.key === "Escape" && end(false), { signal });
}

export function pan(press: Press<HTMLElement>) {
  const canvas = press.currentTarget;
  const [left, top] = [canvas.scrollLeft + press.clientX, canvas.scrollTop + press.clientY];
  follow(
    press,
    (at) => canvas.scrollTo(left - at.clientX, top - at.clientY),
    () => {},
  );
}

/** `source` is the step that is being moved, whose own gaps are no targets. */
export function dragStep(press: Press<HTMLElement>, onDrop: (to: Place) => void, source?: Element) {
  const canvas = document.querySelector<HTMLElement>(".flow-canvas")!;
  const original = press.currentTarget;
  let ghost: HTMLElement | undefined;
  let gaps: { gap: HTMLElement; x: number; y: number }[] = [];
  let target: HTMLElement | undefined;
  let pointer = { x: 0, y: 0 };
  let frame = 0;

  function begin() {
    ghost = document.body.appendChild(original.cloneNode(true) as HTMLElement);
    ghost.classList.add("flow-ghost");
    ghost.ariaHidden = "true";
    source?.classList.add("is-lifted");
    canvas.classList.add("is-dropping");
    gaps = [...canvas.querySelectorAll<HTMLElement>(".flow-gap")]
      .filter((gap) => !source?.contains(gap))
      .map((gap) => {
        const { x, y, width, height } = gap.getBoundingClientRect();
        return { gap, x: x + width / 2 + canvas.scrollLeft, y: y + height / 2 + canvas.scrollTop };
      });
    frame = requestAnimationFrame(scrollAtEdges);
  }

  const isOver = ({ left, right, top, bottom }: DOMRect) =>
    pointer.x > left && pointer.x < right && pointer.y > top && pointer.y < bottom;

  function aim() {
    const [x, y] = [pointer.x + canvas.scrollLeft, pointer.y + canvas.scrollTop];
    const distance = (to: { x: number; y: number }) => Math.hypot((to.x - x) / 2, to.y - y);
    const nearest = gaps.reduce((best, gap) => (distance(gap) < distance(best) ? gap : best));
    const next = isOver(canvas.getBoundingClientRect()) ? nearest.gap : undefined;
    if (next === target) return;
    target?.classList.remove("is-target");
    (target = next)?.classList.add("is-target");
  }

  function scrollAtEdges() {
    const box = canvas.getBoundingClientRect();
    const push = (at: number, low: number, high: number) =>
      (Math.min(at - low - EDGE_PX, 0) + Math.max(at - high + EDGE_PX, 0)) / 3;
    if (isOver(box)) {
      canvas.scrollBy(push(pointer.x, box.left, box.right), push(pointer.y, box.top, box.bottom));
      aim();
    }
    frame = requestAnimationFrame(scrollAtEdges);
  }

  follow(
    press,
    (at) => {
      pointer = { x: at.clientX, y: at.clientY };
      if (!ghost) begin();
      ghost!.style.translate = `${pointer.x + 10}px ${pointer.y + 8}px`;
      aim();
    },
    (ok) => {
      cancelAnimationFrame(frame);
      ghost?.remove();
      source?.classList.remove("is-lifted");
      canvas.classList.remove("is-dropping");
      target?.classList.remove("is-target");
      const { parent = "", branch = "", index } = target?.dataset ?? {};
      if (ok && target) onDrop({ parent, branch, index: Number(index) });
    },
  );
}
