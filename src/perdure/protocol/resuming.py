"""Going on with an execution that ended badly."""

from perdure.protocol.messages import Kind, Message


class ResumeWorkflow(Message):
    """The reply is a Resumed. `force` goes on although steps began after the failure."""

    namespace: str
    id: str
    run_id: str = ""
    force: bool = False
    request_id: str = ""  # with one, sending the call again is safe


class ResumeActivity(Message):
    """The reply is a Resumed."""

    namespace: str
    id: str
    run_id: str = ""
    request_id: str = ""


class ResumeAll(Message):
    """A batch operation. A filter that names no status takes those that failed or timed out."""

    namespace: str
    job_id: str
    kind: Kind
    filter: str = ""
    per_second: float = 100
    reason: str = "after a failure"
    force: bool = False


class AwaitBatch(Message):
    """Waits a while for a batch operation to end. The reply is a BatchProgress."""

    namespace: str
    job_id: str


class BatchProgress(Message):
    done: int
    passed_over: int
    failed: int
    is_over: bool
    is_stopped: bool


class Resumed(Message):
    run_id: str
