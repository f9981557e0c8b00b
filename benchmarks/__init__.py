"""Perdure beside its peers, on the same work. Start with `benchmarks/run --help`."""
