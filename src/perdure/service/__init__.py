"""One function for each API method, in a package for each subject. `methods` is their table.

A method runs on the caller's thread. It checks the request and gives an `Operation`, whose step the
engine runs inside a transaction, or a `Read`, which runs on a connection of its own. A step finds
records, calls the rules in `core`, and builds the reply. It holds no lifecycle rules itself.
"""

from perdure.service.methods import METHODS, plan

__all__ = ["METHODS", "plan"]
