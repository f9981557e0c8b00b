"""What an operator can tune."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # From this many events on, a workflow is told that it should continue as new.
    suggest_continue_at: int = 4096
    # Those that callbacks may name, each with its one port or None for any.
    outbound_hosts: tuple[tuple[str, int | None], ...] = ()
