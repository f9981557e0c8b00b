"""Which origins each of a worker's names stands for (`core/routes.py`)."""

import inspect
from typing import Any

from perdure.core import routes
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE, QueueKey
from perdure.core.routes import Accepted
from perdure.sdk.definitions.functions import Function
from perdure.sdk.worker import moves
from perdure.sdk.worker.catalogue import Catalogue


class Namesakes:
    def __init__(self, catalogue: Catalogue) -> None:
        self._functions: dict[int, Any] = {
            ACTIVITY_QUEUE: catalogue.activities,
            WORKFLOW_QUEUE: catalogue.workflows,
        }
        self._judged: set[tuple[QueueKey, str]] = set()
        # Replaced and never changed, since an embedded engine keeps what it is sent.
        self.accepted: dict[int, dict[str, Accepted]] = {
            type: {
                queue: {name: sources(one) for name, one in known.items() if one.origin}
                for queue, known in queues.items()
            }
            for type, queues in self._functions.items()
        }

    def judge(self, waiting: list[tuple[QueueKey, str]]) -> None:
        """Accept the routes that are those of a function which has moved."""
        for queue, route in set(waiting) - self._judged:
            self._judged.add((queue, route))
            (_, queue_name, type), (name, origin) = queue, routes.name_and_origin(route)
            own = self._functions[type][queue_name].get(name)
            if own and own.origin and moves.is_same_function(own.origin, name, origin):
                queues = self.accepted[type]
                names = queues[queue_name] | {name: (*queues[queue_name][name], origin)}
                self.accepted = self.accepted | {type: queues | {queue_name: names}}


def sources(function: Any) -> tuple[str, ...]:
    """A method also stands for those that it overrides."""
    instance = getattr(function.function, "__self__", None)
    classes = type(instance).__mro__ if inspect.ismethod(function.function) else ()
    inherited = (vars(kind).get(function.function.__name__) for kind in classes)
    found = [function, *(one for one in inherited if isinstance(one, Function))]
    return tuple(dict.fromkeys(one.origin.source() for one in found if one.origin))


def stands_for(own: Function[..., Any], called: Function[..., Any]) -> bool:
    if own.origin is None or called.origin is None or own.origin is called.origin:
        return True
    return called.origin.source() in sources(own)
