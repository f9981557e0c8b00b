"""What a start does when its id has been used, for standalone activities and Nexus operations.

Temporal gives the policies of the two the same numbers.
"""

from typing import Literal

from temporalio.api.enums.v1 import ActivityIdConflictPolicy as Conflict
from temporalio.api.enums.v1 import ActivityIdReusePolicy as Reuse


def decide(
    reuse: int, conflict: int, *, is_repeat: bool, is_open: bool, has_completed: bool
) -> Literal["join", "begin", "refuse"]:
    """The facts are of the id's latest run. A repeat has the request id that began it."""
    if is_repeat:
        return "join"
    if is_open:
        return "join" if conflict == Conflict.ACTIVITY_ID_CONFLICT_POLICY_USE_EXISTING else "refuse"
    if reuse == Reuse.ACTIVITY_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY:
        return "refuse" if has_completed else "begin"
    return "refuse" if reuse == Reuse.ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE else "begin"
