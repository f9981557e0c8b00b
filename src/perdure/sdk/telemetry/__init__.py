"""What the SDK tells others of its work: logs, Prometheus metrics and OpenTelemetry spans.

Nothing here imports those libraries until the application uses them.
"""
