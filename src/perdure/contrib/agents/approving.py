"""A tool call that waits for a person."""

import asyncio
import uuid
import weakref
from dataclasses import dataclass
from typing import Literal

import perdure
from perdure.contrib.agents import transcript
from perdure.contrib.agents.transcript import Entry


@dataclass(frozen=True)
class Approval:
    # Not the model's id for the call, which can repeat, so that a second click would approve more.
    id: str
    agent: str
    tool: str
    arguments: str  # as JSON


@dataclass(frozen=True)
class Decision:
    id: str
    approved: bool
    reason: str = ""  # the model is told it after a denial


approvals = perdure.Query[list[Approval]]("approvals")
decide = perdure.Update[Decision, None]("decide")


class _Desk:
    """One workflow run's, whichever of its agents asks."""

    def __init__(self) -> None:
        self.waiting: dict[str, Approval] = {}
        self.decided: dict[str, Decision] = {}
        approvals.handle(lambda: list(self.waiting.values()))
        decide.handle(self._decide, validate=self._check)

    def _check(self, decision: Decision) -> None:
        if earlier := self.decided.get(decision.id):
            if earlier.approved != decision.approved:
                raise ValueError(f"it has been {'approved' if earlier.approved else 'denied'}")
        elif decision.id not in self.waiting:
            raise ValueError(f"no tool call waits under the id {decision.id!r}")

    def _decide(self, decision: Decision) -> None:
        if asked := self.waiting.pop(decision.id, None):
            self.decided[decision.id] = decision
            kind: Literal["approved", "denied"] = "approved" if decision.approved else "denied"
            transcript.write(Entry(kind, asked.agent, decision.reason, asked.tool, id=asked.id))


# Each run has an event loop of its own.
_desks = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Desk]()


def open_desk() -> _Desk:
    loop = asyncio.get_running_loop()
    if loop not in _desks:
        _desks[loop] = _Desk()
    return _desks[loop]


@perdure.activity(name="new_approval", local=True)
async def new_id(agent: str, tool: str, arguments: str) -> str:
    """A step, so that code which would ask about another call does not fit the run's history."""
    return uuid.uuid4().hex


async def ask(agent: str, tool: str, arguments: str) -> Decision:
    desk, id = open_desk(), await perdure.run(new_id, agent, tool, arguments)
    desk.waiting[id] = Approval(id, agent, tool, arguments)
    transcript.write(Entry("approval", agent, name=tool, arguments=arguments, id=id))
    try:
        await perdure.until(lambda: id in desk.decided)
    except asyncio.CancelledError:
        desk.waiting.pop(id, None)
        transcript.write(Entry("withdrawn", agent, name=tool, id=id))
        raise
    return desk.decided[id]
