// Runs an order on the server at the given address, and checks all that comes back.
import assert from "node:assert/strict";
import { Client, Connection } from "@temporalio/client";
import { bundleWorkflowCode, NativeConnection, Worker } from "@temporalio/worker";
import * as activities from "./activities";
import { add, approve, order, quantity } from "./workflows";

const name = "typescript-order";

async function main(address: string): Promise<void> {
  const workflowBundle = await bundleWorkflowCode({ workflowsPath: require.resolve("./workflows") });
  const client = new Client({ connection: await Connection.connect({ address }) });
  const connection = await NativeConnection.connect({ address });
  const worker = await Worker.create({ connection, taskQueue: name, workflowBundle, activities });

  const history = await worker.runUntil(async () => {
    const handle = await client.workflow.start(order, { workflowId: name, taskQueue: name });
    assert.equal(await handle.executeUpdate(add, { args: [2] }), 2);
    await assert.rejects(
      handle.executeUpdate(add, { args: [0] }),
      (error: Error) => (error.cause as Error).message === "add at least one",
    );
    assert.equal(await handle.executeUpdate(add, { args: [3] }), 5);
    assert.equal(await handle.query(quantity), 5);
    await handle.signal(approve, "ada");
    assert.deepEqual(await handle.result(), [
      "30 rows in 3 attempts",
      "Declined NON_RETRYABLE_FAILURE",
      "slept",
      "patched",
      "5 approved by ada",
    ]);
    assert.equal(await handle.query(quantity), 5);
    return handle.fetchHistory();
  });
  await Worker.runReplayHistory({ workflowBundle }, history, name);
  await connection.close();
  console.log("passed");
}

void main(process.argv[2]);
