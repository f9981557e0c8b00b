package interop;

import io.temporal.client.WorkflowClient;
import io.temporal.client.WorkflowOptions;
import io.temporal.client.WorkflowUpdateException;
import io.temporal.failure.ApplicationFailure;
import io.temporal.serviceclient.WorkflowServiceStubs;
import io.temporal.serviceclient.WorkflowServiceStubsOptions;
import io.temporal.worker.Worker;
import io.temporal.worker.WorkerFactory;
import io.temporal.worker.WorkerOptions;
import java.time.Duration;
import java.util.List;

/** Runs an order on the server at the given address, and checks all that comes back. */
public class Main {
  private static final String NAME = "java-order";

  public static void main(String[] arguments) {
    try {
      check(arguments[0]);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.out.println("passed");
    System.exit(0);
  }

  private static void check(String address) throws Exception {
    WorkflowClient client =
        WorkflowClient.newInstance(
            WorkflowServiceStubs.newServiceStubs(
                WorkflowServiceStubsOptions.newBuilder().setTarget(address).build()));
    WorkerFactory factory = WorkerFactory.newInstance(client);
    Worker worker =
        factory.newWorker(
            NAME,
            WorkerOptions.newBuilder()
                .setDefaultHeartbeatThrottleInterval(Duration.ofMillis(100))
                .setDefaultDeadlockDetectionTimeout(60_000)
                .build());
    worker.registerWorkflowImplementationTypes(Order.Impl.class, Receipt.Impl.class);
    worker.registerActivitiesImplementations(new Steps.Impl());
    factory.start();

    Order order =
        client.newWorkflowStub(
            Order.class,
            WorkflowOptions.newBuilder().setWorkflowId(NAME).setTaskQueue(NAME).build());
    WorkflowClient.start(order::run);
    expect(2, order.add(2));
    expect("add at least one", rejection(order));
    expect(5, order.add(3));
    expect(5, order.quantity());
    order.approve("ada");
    expect(
        List.of(
            "30 rows in 3 attempts",
            "by token",
            "by id",
            "manually from halfway",
            "Declined RETRY_STATE_NON_RETRYABLE_FAILURE",
            "CanceledFailure",
            "slept",
            "5 approved by ada"),
        order.run());
    expect(5, order.quantity());
    worker.replayWorkflowExecution(client.fetchHistory(NAME));
    factory.shutdown();
    Billing.check(client);
  }

  private static String rejection(Order order) {
    try {
      return "accepted " + order.add(0);
    } catch (WorkflowUpdateException rejected) {
      return ((ApplicationFailure) rejected.getCause()).getOriginalMessage();
    }
  }

  static void expect(Object expected, Object got) {
    if (!expected.equals(got)) {
      throw new AssertionError("expected " + expected + " but got " + got);
    }
  }
}
