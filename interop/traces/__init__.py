"""Plays seeded random activity traces against Perdure and Temporal, and compares every step.

A trace follows one activity id. `steps` draws each step from the reference's latest state,
`player` takes it on one server, `facts` reduces what came back to comparable values, `lockstep`
compares the two servers, and `versions` lists what Temporal 1.31 is known to do differently.

Real timers cannot race with the steps. A trace has at most one kind of short timer; every other
wait is either over within the step or far longer than the trace. A short timer may fire only
during a `wait` step. If a busy machine lets one come due at any other time, the play is void and
the seed is played again with a longer timer.
"""
