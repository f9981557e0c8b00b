package interop;

import io.temporal.workflow.WorkflowInterface;
import io.temporal.workflow.WorkflowMethod;

@WorkflowInterface
public interface Receipt {
  @WorkflowMethod
  String write(int quantity, String approver);

  class Impl implements Receipt {
    @Override
    public String write(int quantity, String approver) {
      return quantity + " approved by " + approver;
    }
  }
}
