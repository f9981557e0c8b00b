import { useEffect, useEffectEvent } from "react";

/** Handlers by key, or by two keys in a row such as "g a". None runs while the user types. */
export function useKeys(handlers: Record<string, () => void>) {
  const handle = useEffectEvent((keys: string) => {
    handlers[keys]?.();
    return keys in handlers;
  });
  useEffect(() => {
    let prefix = "";
    function listen(event: KeyboardEvent) {
      const isTyping = (event.target as Element).closest("input, textarea, select, dialog");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      if (handle(prefix + event.key)) event.preventDefault();
      prefix = event.key === "g" ? "g " : "";
    }
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, []);
}

export function moveFocus(items: Iterable<HTMLElement>, by: number) {
  const all = [...items];
  const at = all.indexOf(document.activeElement as HTMLElement);
  all[Math.min(Math.max(at + by, 0), all.length - 1)]?.focus();
}
