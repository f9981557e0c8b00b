"""Runs activities: `worker` starts and drains, `polling` takes tasks, `attempt` runs one."""

from perdure.sdk.worker.worker import Worker

__all__ = ["Worker"]
