"""Methods for workflows.

A caller uses `start`, `reads`, `controls`, `queries`, `updates` and `resume`, and an operator
steers a run's activities through `steps`. A worker on Temporal's SDK uses `tasks`, and a native one
`advance`. Both end in the same rules, in `core.workflow.completion`.
"""
