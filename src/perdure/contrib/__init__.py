"""Adapters for other frameworks. Each is an extra, and uses only Perdure's public names."""
