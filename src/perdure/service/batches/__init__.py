"""Methods for batch operations, which do one thing to every execution that a filter matches.

`jobs` stores the operation as a record. The engine then wakes it again and again, and each time
`steps` applies one of the `actions` to a few executions.
"""
