"""What is stored of builds, and of Temporal's deployments, whose versions are builds."""

from typing import ClassVar

from perdure.core.record import Document, QueueKey, Value
from perdure.core.routes import Accepted, Served
from perdure.core.time import Instant

UNVERSIONED = "__unversioned__"


class Program(Value, frozen=True):
    """What some workers run. Several programs can share a build's label."""

    names: dict[int, dict[str, list[str]]]  # by queue type and queue
    accepted: dict[int, dict[str, Accepted]]
    flow_queue: str

    def takes(self, queue: QueueKey, route: str) -> bool:
        _, name, type = queue
        if (names := self.names.get(type, {}).get(name)) is None:
            return False
        accepted = self.accepted.get(type, {}).get(name, {})
        return Served(names, accepted, name == self.flow_queue).takes(route)


class Build(Document, frozen=True):
    LABEL: ClassVar = "build"
    created_at: Instant
    programs: tuple[tuple[Program, int], ...] = ()  # each with its number of workers
    # The rest is of a version of one of Temporal's deployments, named "deployment:build id".
    deployment: str = ""
    queues: tuple[tuple[str, int], ...] = ()
    metadata: dict[str, bytes] = {}  # noqa: RUF012 (msgspec copies it)
    modifier: str = ""
    activated_at: Instant = 0  # when it was first current or ramping
    rerouted_at: Instant = 0
    current_at: Instant = 0  # when it last became current
    deactivated_at: Instant = 0
    polled_at: Instant = 0  # it lags
    request_id: str = ""  # if an operator created it

    @property
    def name(self) -> str:
        return self.key[2]

    def knows(self, queue: QueueKey, route: str, *, is_live: bool = False) -> bool:
        if self.deployment:
            return queue[1:] in self.queues
        return any(one.takes(queue, route) for one, count in self.programs if count or not is_live)

    def functions(self, *, is_live: bool = False) -> set[tuple[int, str, str]]:
        """A queue's flows, or all of a queue on Temporal's SDKs, count as one."""
        found = {(type, queue, "") for queue, type in self.queues if not is_live}
        for program in (one for one, count in self.programs if count or not is_live):
            for type, queues in program.names.items():
                found |= {(type, q, name) for q in queues for name in queues[q] or ["@"]}
        return found

    def replaces(self, other: "Build") -> bool:
        """Whether they are versions of one program, and not two that share a function."""
        if self.deployment or other.deployment:
            return self.deployment == other.deployment
        ours, theirs = self.functions(), other.functions()
        return len(ours & theirs) * 2 > min(len(ours), len(theirs))

    def is_hot(self) -> bool:
        return True


class Deployment(Document, frozen=True):
    LABEL: ClassVar = "deployment"
    created_at: Instant
    request_id: str = ""
    revision: int = 0  # of its routing
    changes: int = 0  # of any kind
    modifier: str = ""
    manager: str = ""
    current_changed_at: Instant = 0
    ramp_changed_at: Instant = 0
    percent_changed_at: Instant = 0
    unversioned_percent: float = 0  # of a ramp to workers that name no version


def version_name(deployment: str, build_id: str) -> str:
    return f"{deployment}:{build_id}"


def version_fields(name: str) -> dict[str, str]:
    """Those of Temporal's WorkerDeploymentVersion."""
    deployment, _, build_id = name.partition(":")
    return {"deployment_name": deployment, "build_id": build_id}


def older_form(name: str) -> str:
    return ".".join(version_fields(name).values()) if name else UNVERSIONED
