"""Every way in which Perdure may differ from the reference server, Temporal 1.31."""

from interop.histories.steps import Step
from interop.traces.facts import Facts

# Each reason, with the parts of paths that it covers.
ALLOWED = {
    "Perdure has no worker versioning": ["BuildIds", "worker_version", "auto_reset_points"],
}


def is_masked(step: Step, path: str, reference: Facts, subject: Facts) -> bool:
    return any(part in path for parts in ALLOWED.values() for part in parts)
