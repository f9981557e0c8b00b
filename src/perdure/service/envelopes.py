"""What comes with any start: a summary, links and callbacks."""

from typing import Any, NamedTuple

from msgspec.structs import replace
from temporalio.api.common.v1 import Callback

from perdure.core import limits, links
from perdure.core.errors import InvalidArgument
from perdure.core.nexus import callbacks
from perdure.engine import Batch


class Envelope(NamedTuple):
    links: tuple[bytes, ...]
    callbacks: list[Callback]
    on_conflict: Any  # Temporal's OnConflictOptions, if the request has them

    def check_allowed(self, batch: Batch) -> None:
        callbacks.check_allowed(self.callbacks, batch.settings.outbound_hosts)

    def attach_on_conflict(self, batch: Batch, run: Any, request_id: str) -> Any:
        """To a standalone activity or operation, which the start has found instead."""
        if self.on_conflict is None or run.closed_at or run.request_id == request_id:
            return run
        after = run
        if self.on_conflict.attach_links and self.links and request_id not in run.attached:
            linked = links.joined(run.links, self.links)
            after = replace(after, links=linked, attached=(*run.attached, request_id))
        if self.on_conflict.attach_completion_callbacks:
            about = run.namespace, run.key, run.callbacks, self.callbacks, request_id
            after = replace(after, callbacks=callbacks.attach(batch, *about))
        if after != run:
            batch.put(after := after.next(batch.now))
        return after


def read(request: Any) -> Envelope:
    limits.check_text("identity", request.identity)
    metadata = request.user_metadata
    limits.check_size("summary", metadata.summary.ByteSize(), limits.SUMMARY_BYTES)
    limits.check_size("details", metadata.details.ByteSize(), limits.DETAILS_BYTES)
    given = callbacks.checked(getattr(request, "completion_callbacks", ()))
    of_callbacks = [link for callback in given for link in callback.links]
    own = [link for link in request.links if link not in of_callbacks]
    links.check([*own, *of_callbacks])
    has_options = hasattr(request, "on_conflict_options") and request.HasField(
        "on_conflict_options"
    )
    options = request.on_conflict_options if has_options else None
    if options and options.attach_completion_callbacks and not options.attach_request_id:
        raise InvalidArgument("attaching callbacks on conflict needs attach_request_id too")
    return Envelope(links.encode(own), given, options)
