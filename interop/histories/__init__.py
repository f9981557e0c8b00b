"""Plays seeded random workflow traces against Perdure and Temporal, and compares every step.

A trace is both client and worker of a few workflow ids, which may start, signal and cancel each
other. `author` draws each step from the reference's latest state and `commands` the answers to
workflow tasks. `player` takes the step on one server and reads each `run` back, `facts` reduces
that to comparable values, `lockstep` compares the servers, and `allowed` lists what may differ.

Nothing races with the steps. A timer is either over within its step or far longer than the trace,
a step leaves the server at most one thing to do in the background, and the player waits for that.
What cannot be observed, such as a buffered timer, gets a pause. A busy machine can outlast a
pause, so a trace that differs is played again with longer ones before it is believed.
"""
