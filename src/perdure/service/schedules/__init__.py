"""Methods for schedules.

`edits` and `reads` answer callers. At each due time the engine wakes the schedule, and `steps`
moves it on. It starts and stops executions, in `runs`, by the same methods that callers use.
"""
