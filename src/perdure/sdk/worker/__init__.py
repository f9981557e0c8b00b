"""Runs activities and workflows.

A `worker` renews one `lease`, and has `slots` for each queue. `polling` takes as many tasks as
there is room for, and an `attempt` runs each one and reports. `workflows` does the same for runs.
"""

from perdure.sdk.worker.worker import Worker

__all__ = ["Worker"]
