"""Going on with a workflow that ended badly."""

from perdure.protocol.messages import Message


class ResumeWorkflow(Message):
    """The reply is a Resumed. `force` goes on although steps began after the failure."""

    namespace: str
    id: str
    run_id: str = ""
    force: bool = False
    request_id: str = ""  # with one, sending the call again is safe


class Resumed(Message):
    run_id: str
