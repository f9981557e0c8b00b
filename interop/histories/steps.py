"""The steps of a workflow trace."""

from dataclasses import dataclass

from interop.traces import steps

START = "StartWorkflowExecution"
SIGNAL_WITH_START = "SignalWithStartWorkflowExecution"
SIGNAL = "SignalWorkflowExecution"
CANCEL = "RequestCancelWorkflowExecution"
TERMINATE = "TerminateWorkflowExecution"
RESET = "ResetWorkflowExecution"
QUERY = "QueryWorkflow"
UPDATE = "UpdateWorkflowExecution"
POLL_TASK = "PollWorkflowTaskQueue"
COMPLETE_TASK = "RespondWorkflowTaskCompleted"
FAIL_TASK = "RespondWorkflowTaskFailed"
PAUSE = "PauseActivity"
UNPAUSE = "UnpauseActivity"
RESET_ACTIVITY = "ResetActivity"


@dataclass(frozen=True)
class Step(steps.Step):
    workflow: str = ""
    activity: str = ""
    # The step starts a timer whose firing will be buffered, where no client can see it.
    pauses: bool = False

    def __str__(self) -> str:
        return f"{self.workflow} {self.activity}".strip() + f": {super().__str__()}"
