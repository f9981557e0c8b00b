"""The store on PostgreSQL, for any number of processes.

A batch reads without locks. It then sends all its writes as one `statement`, which also checks that
what it read is unchanged. If not, the batch runs again. Processes learn of each other's commits
from the `change_feed`.
"""
