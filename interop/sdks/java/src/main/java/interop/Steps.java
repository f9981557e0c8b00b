package interop;

import static interop.Main.expect;

import io.temporal.activity.Activity;
import io.temporal.activity.ActivityExecutionContext;
import io.temporal.activity.ActivityInfo;
import io.temporal.activity.ActivityInterface;
import io.temporal.activity.ManualActivityCompletionClient;
import io.temporal.client.ActivityCompletionClient;
import io.temporal.failure.ApplicationFailure;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/** Between them, these activities use all of ActivityExecutionContext. */
@ActivityInterface
public interface Steps {
  /** Copies ten rows an attempt, resuming from its heartbeat, and fails until it has thirty. */
  String copyRows();

  String completeByToken();

  String completeById();

  /** Hands the task to a local client, which fails the first attempt and completes the second. */
  String completeManually();

  void refuse();

  /** Signals its workflow that it has begun, then heartbeats until it is canceled. */
  void runUntilCanceled();

  class Impl implements Steps {
    @Override
    public String copyRows() {
      ActivityExecutionContext context = Activity.getExecutionContext();
      int done = context.getLastHeartbeatDetails(Integer.class).orElse(0);
      expect(done, context.getHeartbeatDetails(Integer.class).orElse(0));
      context.getMetricsScope().counter("rows").inc(10);
      context.heartbeat(done + 10);
      if (done + 10 < 30) {
        throw ApplicationFailure.newFailure("connection lost", "Flaky");
      }
      return "30 rows in " + context.getInfo().getAttempt() + " attempts";
    }

    @Override
    public String completeByToken() {
      ActivityExecutionContext context = Activity.getExecutionContext();
      ActivityCompletionClient client = context.getWorkflowClient().newActivityCompletionClient();
      byte[] token = context.getTaskToken();
      context.doNotCompleteOnReturn();
      expect(true, context.isDoNotCompleteOnReturn());
      CompletableFuture.runAsync(
          () -> {
            client.heartbeat(token, "nearly");
            client.complete(token, "by token");
          });
      return "ignored";
    }

    @Override
    public String completeById() {
      ActivityExecutionContext context = Activity.getExecutionContext();
      ActivityCompletionClient client = context.getWorkflowClient().newActivityCompletionClient();
      ActivityInfo info = context.getInfo();
      Optional<String> run = Optional.of(info.getWorkflowRunId());
      context.doNotCompleteOnReturn();
      CompletableFuture.runAsync(
          () -> client.complete(info.getWorkflowId(), run, info.getActivityId(), "by id"));
      return "ignored";
    }

    @Override
    public String completeManually() {
      ActivityExecutionContext context = Activity.getExecutionContext();
      Optional<String> progress = context.getHeartbeatDetails(String.class);
      ManualActivityCompletionClient client = context.useLocalManualCompletion();
      expect(true, context.isUseLocalManualCompletion());
      CompletableFuture.runAsync(
          () -> {
            if (progress.isPresent()) {
              client.complete("manually from " + progress.get());
            } else {
              client.recordHeartbeat("halfway");
              client.fail(ApplicationFailure.newFailure("connection lost", "Flaky"));
            }
          });
      return "ignored";
    }

    @Override
    public void refuse() {
      throw ApplicationFailure.newNonRetryableFailure("no such card", "Declined");
    }

    @Override
    public void runUntilCanceled() {
      ActivityExecutionContext context = Activity.getExecutionContext();
      String workflowId = context.getInfo().getWorkflowId();
      context.getWorkflowClient().newWorkflowStub(Order.class, workflowId).begun();
      while (true) {
        context.heartbeat("waiting");
        LockSupport.parkNanos(50_000_000);
      }
    }
  }
}
