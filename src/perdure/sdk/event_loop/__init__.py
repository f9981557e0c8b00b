"""The asyncio event loop that workflow code runs on.

It has no clock, threads or I/O, so the same history gives the same order. Any part of the SDK can
ask `loop.running()` whether it was called from a workflow.
"""
