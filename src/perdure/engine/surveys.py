"""The store's summaries, for the service."""

from perdure.store.survey import Buckets, ErrorGroup, Survey, Waiting

__all__ = ["Buckets", "ErrorGroup", "Survey", "Waiting"]
