import { CircleAlert, CircleCheck } from "lucide-react";
import { useEffect, useState } from "react";
import { capital } from "../lib/format";

type Toast = { text: string; isError: boolean };
let show: (toast: Toast) => void = () => {};

export const toast = (text: string, isError = false) => show({ text, isError });

export function Toasts() {
  const [shown, setShown] = useState<Toast>();
  useEffect(() => {
    show = setShown;
    const timer = setTimeout(() => setShown(undefined), shown?.isError ? 10_000 : 3500);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div className="toasts" aria-live="polite">
      {shown && (
        <div className={`toast ${shown.isError ? "red" : "green"}`}>
          {shown.isError ? <CircleAlert /> : <CircleCheck />}
          {capital(shown.text)}
        </div>
      )}
    </div>
  );
}
