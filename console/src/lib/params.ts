import { useSearchParams } from "react-router";

/** State that lives in the address, so that it can be shared. Empty values are left out. */
export function useParams() {
  const [params, setParams] = useSearchParams();
  function change(values: Record<string, string>) {
    const next = new URLSearchParams(params);
    for (const [name, value] of Object.entries(values)) {
      if (value) next.set(name, value);
      else next.delete(name);
    }
    setParams(next);
  }
  return [Object.fromEntries(params) as Partial<Record<string, string>>, change] as const;
}
