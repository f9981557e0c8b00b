"""Real engines on one database, under faults that a seed chooses.

    python -m tests.simulation --seeds 10000 [--first 0] [--database postgresql]

To add a feature, subclass `world.Feature` and name it in `run.FEATURES`.
"""
