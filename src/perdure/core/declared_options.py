"""An activity's options as its code declares them, for starts that are made without that code."""

from perdure.core.limit_counters import Asked
from perdure.core.record import Document


class DeclaredOptions(Document, frozen=True):
    """Named by the activity's type. The latest worker to start decides."""

    LABEL = "declared options"

    start: bytes  # a StartActivityExecutionRequest with no id or input
    limits: tuple[Asked, ...] = ()  # with no keys
