"""The store's summaries, for the service."""

from perdure.store.survey import Buckets, Survey, Waiting

__all__ = ["Buckets", "Survey", "Waiting"]
