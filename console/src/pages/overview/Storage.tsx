import type { Storage as Sizes } from "../../api/messages";
import { useAccess, usePerdure } from "../../api/queries";
import { bytes, capital } from "../../lib/format";
import { Card, Facts } from "../../ui/Page";

/** Its parts take a read of a whole SQLite file, so they are loaded once. */
export function Storage() {
  const isOfAll = useAccess().data?.namespace === null;
  const request = isOfAll ? { namespace: undefined, withParts: true } : null;
  const { data } = usePerdure<Sizes>("GetStorage", request, false);
  if (!data) return null;
  const parts = Object.entries(data.parts).sort(([, a], [, b]) => b - a);
  return (
    <Card title="Database" aside={`${bytes(data.bytes)} over all namespaces`}>
      <Facts of={Object.fromEntries(parts.map(([part, size]) => [capital(part), bytes(size)]))} />
    </Card>
  );
}
