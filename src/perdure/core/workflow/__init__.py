"""A workflow run: its history, and the rules that add to it.

A run moves by workflow tasks. Something happens outside (it starts, an activity closes, a signal
comes), so a task is scheduled. A worker starts the task, replays the history, and completes it
with commands, each of which becomes an event. What happens outside while a task is started is
buffered, and follows that task's events.

Rules work on a `Run`, a draft of the record with the events that are being added. What a run
does to another run is an `Effect`, stored with the cause and applied afterwards.

No rule does unbounded work at once. A wide task's steps are `deferred`, a wide run's `cleanup`
follows its close, and a reset or a resume is prepared in `slices`.
"""
