import { Card, Facts } from "./Page";

/** Search attributes or a memo, if there are any. */
export function Attributes({ title, of = {} }: { title: string; of?: Record<string, unknown> }) {
  const shown = Object.entries(of).map(([name, value]) => [name, <code>{plain(value)}</code>]);
  if (!shown.length) return null;
  return (
    <Card title={title}>
      <Facts of={Object.fromEntries(shown)} />
    </Card>
  );
}

/** A search attribute is JSON that also names its type, and so comes in the long form. */
function plain(value: unknown): string {
  const long = value as { metadata?: { encoding?: string }; data?: string } | null;
  if (long?.metadata?.encoding !== btoa("json/plain")) return JSON.stringify(value);
  return new TextDecoder().decode(Uint8Array.from(atob(long.data ?? ""), (c) => c.charCodeAt(0)));
}
