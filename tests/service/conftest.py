from tests.harness import clock, engine, open_engine

__all__ = ["clock", "engine", "open_engine"]
