// The server's time, so that countdowns are right on a machine whose clock is not.

import { useEffect, useState } from "react";

let skew = 0;

export function syncClock(date: string | null) {
  const difference = date ? Date.parse(date) - Date.now() : 0;
  // The header counts whole seconds, and is cached for one.
  skew = Math.abs(difference) > 5000 ? difference : 0;
}

export const now = () => Date.now() + skew;

/** The time in milliseconds. The component is drawn again every second. */
export function useNow(isTicking = true): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    if (!isTicking) return;
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, [isTicking]);
  return now();
}
