from tests.harness import clock, database, engine, open_engine

__all__ = ["clock", "database", "engine", "open_engine"]
