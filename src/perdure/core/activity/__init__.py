"""An activity's lifecycle.

    SCHEDULED ── pick up ──> STARTED ── complete ──> COMPLETED
      │  ^                     │
      │  └── fail or time out ─┤
      v       (if it retries)  └── (if not) ───────> FAILED, TIMED_OUT
    PAUSED

While an attempt runs, cancel, pause and reset are requests: the phase notes them, the worker
hears of them, and they take effect when the attempt ends without a result.

`state` is the record, `attempts` holds what workers and timers do to it, and `controls` what
callers do. Each rule returns the next record or raises a refusal.
"""
