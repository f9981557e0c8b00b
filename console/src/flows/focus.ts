let frame = 0;

/** Once it is drawn, unless the user has turned to a field meanwhile. The latest request wins. */
export function focusSoon(find: () => HTMLElement | null | undefined) {
  const before = document.activeElement;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    const active = document.activeElement;
    if (active === before || !active?.matches("input, textarea, select")) find()?.focus();
  });
}
