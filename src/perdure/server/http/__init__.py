"""The HTTP door: Temporal's JSON API, Perdure's own methods, metrics and the console."""
