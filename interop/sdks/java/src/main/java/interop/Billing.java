package interop;

import io.nexusrpc.Operation;
import io.nexusrpc.Service;
import io.nexusrpc.handler.OperationHandler;
import io.nexusrpc.handler.OperationImpl;
import io.nexusrpc.handler.ServiceImpl;
import io.temporal.api.operatorservice.v1.CreateNexusEndpointRequest;
import io.temporal.client.WorkflowClient;
import io.temporal.client.WorkflowOptions;
import io.temporal.failure.ApplicationFailure;
import io.temporal.failure.NexusOperationFailure;
import io.temporal.nexus.Nexus;
import io.temporal.nexus.WorkflowRunOperation;
import io.temporal.serviceclient.OperatorServiceStubs;
import io.temporal.serviceclient.OperatorServiceStubsOptions;
import io.temporal.worker.Worker;
import io.temporal.worker.WorkerFactory;
import io.temporal.worker.WorkerOptions;
import io.temporal.workflow.CancellationScope;
import io.temporal.workflow.NexusOperationHandle;
import io.temporal.workflow.NexusServiceOptions;
import io.temporal.workflow.Workflow;
import io.temporal.workflow.WorkflowInterface;
import io.temporal.workflow.WorkflowMethod;
import java.util.ArrayList;
import java.util.List;

/** A workflow calls Nexus operations that answer at once, later, with an error, and never. */
public class Billing {
  private static final String NAME = "java-billing";

  @Service
  public interface Cards {
    @Operation
    Integer quote(Integer items);

    @Operation
    Integer charge(Integer cents);
  }

  @ServiceImpl(service = Cards.class)
  public static class CardsImpl {
    @OperationImpl
    public OperationHandler<Integer, Integer> quote() {
      return OperationHandler.sync((context, details, items) -> items * 100);
    }

    @OperationImpl
    public OperationHandler<Integer, Integer> charge() {
      return WorkflowRunOperation.fromWorkflowMethod(
          (context, details, cents) ->
              Nexus.getOperationContext()
                      .getWorkflowClient()
                      .newWorkflowStub(
                          Charge.class,
                          WorkflowOptions.newBuilder()
                              .setWorkflowId(details.getRequestId())
                              .build())
                  ::run);
    }
  }

  @WorkflowInterface
  public interface Charge {
    @WorkflowMethod
    Integer run(Integer cents);
  }

  public static class ChargeImpl implements Charge {
    public Integer run(Integer cents) {
      if (cents < 0) {
        throw ApplicationFailure.newFailure("no refunds", "Declined");
      }
      Workflow.await(() -> cents > 0);
      return cents;
    }
  }

  @WorkflowInterface
  public interface Checkout {
    @WorkflowMethod
    List<String> run();
  }

  public static class CheckoutImpl implements Checkout {
    private final Cards cards =
        Workflow.newNexusServiceStub(
            Cards.class, NexusServiceOptions.newBuilder().setEndpoint(NAME).build());
    private NexusOperationHandle<Integer> endless;

    public List<String> run() {
      List<String> lines = new ArrayList<>(List.of("paid " + cards.charge(cards.quote(3))));
      try {
        cards.charge(-1);
      } catch (NexusOperationFailure failure) {
        lines.add(((ApplicationFailure) failure.getCause()).getType());
      }
      CancellationScope scope =
          Workflow.newCancellationScope(
              () -> endless = Workflow.startNexusOperation(cards::charge, 0));
      scope.run();
      endless.getExecution().get();
      scope.cancel();
      lines.add(endless.getResult().getFailure().getCause().getClass().getSimpleName());
      return lines;
    }
  }

  static void check(WorkflowClient client) {
    CreateNexusEndpointRequest.Builder create = CreateNexusEndpointRequest.newBuilder();
    create
        .getSpecBuilder()
        .setName(NAME)
        .getTargetBuilder()
        .getWorkerBuilder()
        .setNamespace("default")
        .setTaskQueue(NAME);
    OperatorServiceStubs.newServiceStubs(
            OperatorServiceStubsOptions.newBuilder()
                .setChannel(client.getWorkflowServiceStubs().getRawChannel())
                .validateAndBuildWithDefaults())
        .blockingStub()
        .createNexusEndpoint(create.build());
    WorkerFactory factory = WorkerFactory.newInstance(client);
    Worker worker =
        factory.newWorker(
            NAME, WorkerOptions.newBuilder().setDefaultDeadlockDetectionTimeout(60_000).build());
    worker.registerWorkflowImplementationTypes(ChargeImpl.class, CheckoutImpl.class);
    worker.registerNexusServiceImplementation(new CardsImpl());
    factory.start();

    WorkflowOptions options = WorkflowOptions.newBuilder().setTaskQueue(NAME).build();
    Main.expect(
        List.of("paid 300", "Declined", "CanceledFailure"),
        client.newWorkflowStub(Checkout.class, options).run());
    factory.shutdown();
  }
}
