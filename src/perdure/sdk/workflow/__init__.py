"""Workflows in the SDK.

A `run` is a workflow function on a `loop` of its own, which moves only when `playback` feeds it
history. What the function asks for becomes `steps`, which leave through the `outbox` as commands
and are compared with history when they come back as events. `serving` does this for a worker,
and `history` offline. `guard` and `watchdog` catch code that could not be replayed.
"""
