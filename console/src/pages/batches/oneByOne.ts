// Temporal's batches cannot pause or retry what a filter finds, so the page does.

import { ApiError, perdure } from "../../api/client";
import type { Execution } from "../../api/messages";
import type { Kind } from "../../api/types";
import { count } from "../../lib/format";
import { toast } from "../../ui/Toasts";
import { countOf, type Counts } from "../list/filters";

const MOST = 10_000;
type Listed = { entries: Execution[]; nextPageToken: string };

export async function oneByOne(
  kind: Kind,
  filter: string,
  act: (activity: Execution) => Promise<unknown>,
) {
  const search = { kind, filter };
  const total = countOf(await perdure<Counts>("CountExecutions", search));
  if (total > MOST)
    throw new Error(`This takes at most ${count(MOST)} at a time. Narrow the filter.`);
  let [done, skipped, pageToken] = [0, 0, ""];
  function skip(error: unknown) {
    // It has ended meanwhile, or its state does not allow this.
    if (!(error instanceof ApiError && [400, 404].includes(error.status))) throw error;
    skipped++;
  }
  do {
    const page = await perdure<Listed>("ListExecutions", { ...search, pageToken, pageSize: 100 });
    await Promise.all(page.entries.map((activity) => act(activity).then(() => done++, skip)));
    toast(`${count(done + skipped)} of ${count(total)}. Keep this tab open.`);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return `Done for ${count(done)}${skipped ? `; it did not apply to ${count(skipped)}` : ""}`;
}
