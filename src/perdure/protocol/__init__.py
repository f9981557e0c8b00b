"""What passes between a door and the service: Temporal's messages, Perdure's own, and calls."""
