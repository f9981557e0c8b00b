"""What passes between a door and the service: Temporal's messages, Perdure's own, and calls.

Perdure's own messages are structs, in a module for each subject. A `link` gathers the `calls` of
one pass of an event loop. An embedded engine takes them as they are, and a server in `frames`.
"""
