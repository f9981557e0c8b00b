import * as workflow from "@temporalio/workflow";
import type * as activities from "./activities";

export const approve = workflow.defineSignal<[string]>("approve");
export const quantity = workflow.defineQuery<number>("quantity");
export const add = workflow.defineUpdate<number, [number]>("add");

const { copyRows, refuse } = workflow.proxyActivities<typeof activities>({
  startToCloseTimeout: "1 minute",
  retry: { initialInterval: 10, maximumAttempts: 5 },
});

/** Gives a line for each thing that happened. */
export async function order(): Promise<string[]> {
  let total = 0;
  let approver = "";
  workflow.setHandler(approve, (name) => void (approver = name));
  workflow.setHandler(quantity, () => total);
  workflow.setHandler(add, (more) => (total += more), {
    validator(more) {
      if (more <= 0) throw new Error("add at least one");
    },
  });

  const lines = [await copyRows()];
  lines.push(await refuse().catch((error) => `${error.cause.type} ${error.retryState}`));
  const before = Date.now();
  await workflow.sleep(200);
  lines.push(Date.now() - before >= 200 ? "slept" : "woke early");
  lines.push(workflow.patched("receipts") ? "patched" : "not patched");
  await workflow.condition(() => approver !== "", "1 hour");
  lines.push(await workflow.executeChild(receipt, { args: [total, approver] }));
  return lines;
}

export async function receipt(total: number, approver: string): Promise<string> {
  return `${total} approved by ${approver}`;
}
