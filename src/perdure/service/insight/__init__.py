"""Methods that tell an operator what is going on: lists, counts, trends and what is stuck.

Most are reads on a connection of their own, so they never hold up a commit. `inspection` and
`by_hand` also have what the console does to one execution.
"""
