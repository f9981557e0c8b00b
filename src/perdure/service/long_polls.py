"""The token with which a caller waits for a description to change."""

from typing import Any

from perdure.core.errors import InvalidArgument


def token(run: Any) -> bytes:
    return f"{run.run_id}@{run.version}".encode()


def version_seen(request: Any) -> int | None:
    if not request.long_poll_token:
        return None
    if not request.run_id:
        raise InvalidArgument("a run id is required with a long poll token")
    run_id, _, version = request.long_poll_token.partition(b"@")
    if run_id != request.run_id.lower().encode() or not version.isdigit() or len(version) > 18:
        raise InvalidArgument("this long poll token is malformed, or from another execution")
    return int(version)
