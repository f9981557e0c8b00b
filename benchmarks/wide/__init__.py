"""Perdure alone, on many paths, each at a usual size and at ten times it."""
