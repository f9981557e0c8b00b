"""Nexus: calls to another team's service, and callbacks that tell of an execution's end.

A caller names an `Endpoint`, which an operator has pointed at a task queue or a URL. The call is an
`Operation`. Its handler either answers at once, or starts work and attaches a callback to it. When
that work ends, the callback completes the operation.

Each request on its way out (a start, a cancellation, a callback) is a `Delivery`. It waits in a
queue as any task does, and is tried until it is answered. Workers poll those queues, and a server
polls the queue of each host that it may call. A callback to an operation in the same database needs
neither: the engine applies it.
"""
