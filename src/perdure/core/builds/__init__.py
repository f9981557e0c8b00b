"""Builds: the versions of a program's code, and which of them gets each task.

A native worker names its build on its lease, and one on Temporal's SDKs in its polls. `registry`
keeps what each build can run, and what operators have chosen. A waiting task has a `Hold` in its
route, and a `Rollout` judges that against the build of each poll.

Nothing here trusts that new code fits an old run. A native worker finds out by replaying it, and
`core.workflow.moves` records the outcome.
"""
