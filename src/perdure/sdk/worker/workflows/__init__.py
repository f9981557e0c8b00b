"""Runs workflows on a worker.

`polling` takes workflow tasks, and `serving` brings each run up to date and sends its commands.
Runs wait in the `cache` between tasks. `replay` does the same for a stored history, offline.
"""
