package interop;

import io.temporal.activity.ActivityCancellationType;
import io.temporal.activity.ActivityOptions;
import io.temporal.common.RetryOptions;
import io.temporal.failure.ActivityFailure;
import io.temporal.failure.ApplicationFailure;
import io.temporal.workflow.Async;
import io.temporal.workflow.CancellationScope;
import io.temporal.workflow.CompletablePromise;
import io.temporal.workflow.QueryMethod;
import io.temporal.workflow.SignalMethod;
import io.temporal.workflow.UpdateMethod;
import io.temporal.workflow.UpdateValidatorMethod;
import io.temporal.workflow.Workflow;
import io.temporal.workflow.WorkflowInterface;
import io.temporal.workflow.WorkflowMethod;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

@WorkflowInterface
public interface Order {
  /** Gives a line for each thing that happened. */
  @WorkflowMethod
  List<String> run();

  @SignalMethod
  void approve(String approver);

  @SignalMethod
  void begun();

  @QueryMethod
  int quantity();

  @UpdateMethod
  int add(int more);

  @UpdateValidatorMethod(updateName = "add")
  void checkAdd(int more);

  class Impl implements Order {
    private final Steps steps =
        Workflow.newActivityStub(
            Steps.class,
            ActivityOptions.newBuilder()
                .setStartToCloseTimeout(Duration.ofMinutes(1))
                .setCancellationType(ActivityCancellationType.WAIT_CANCELLATION_COMPLETED)
                .setRetryOptions(
                    RetryOptions.newBuilder()
                        .setInitialInterval(Duration.ofMillis(10))
                        .setMaximumAttempts(5)
                        .build())
                .build());
    private int quantity;
    private String approver;
    private boolean begun;

    @Override
    public List<String> run() {
      List<String> lines = new ArrayList<>();
      lines.add(steps.copyRows());
      lines.add(steps.completeByToken());
      lines.add(steps.completeById());
      lines.add(steps.completeManually());
      lines.add(refusal());
      lines.add(cancellation());
      long before = Workflow.currentTimeMillis();
      Workflow.sleep(Duration.ofMillis(200));
      lines.add(Workflow.currentTimeMillis() - before >= 200 ? "slept" : "woke early");
      Workflow.await(() -> approver != null);
      lines.add(Workflow.newChildWorkflowStub(Receipt.class).write(quantity, approver));
      return lines;
    }

    private String refusal() {
      try {
        steps.refuse();
        return "not refused";
      } catch (ActivityFailure failure) {
        return ((ApplicationFailure) failure.getCause()).getType() + " " + failure.getRetryState();
      }
    }

    private String cancellation() {
      CompletablePromise<Void> ended = Workflow.newPromise();
      CancellationScope scope =
          Workflow.newCancellationScope(
              () -> ended.completeFrom(Async.procedure(steps::runUntilCanceled)));
      scope.run();
      Workflow.await(() -> begun);
      scope.cancel();
      return ended.getFailure().getCause().getClass().getSimpleName();
    }

    @Override
    public void approve(String approver) {
      this.approver = approver;
    }

    @Override
    public void begun() {
      begun = true;
    }

    @Override
    public int quantity() {
      return quantity;
    }

    @Override
    public int add(int more) {
      return quantity += more;
    }

    @Override
    public void checkAdd(int more) {
      if (more <= 0) {
        throw new IllegalArgumentException("add at least one");
      }
    }
  }
}
