"""What the adapters for agent frameworks share, and what a program that talks to an agent imports.

An agent's loop runs as workflow code, and each call to a model or a tool is a step (`steps`). What
is said goes to two streams (`transcript`). A tool that needs a person's consent waits for an update
(`approving`). None of this imports a framework.
"""

from perdure.contrib.agents.approving import Approval, Decision, approvals, decide
from perdure.contrib.agents.transcript import Entry, conversation, tokens

__all__ = ["Approval", "Decision", "Entry", "approvals", "conversation", "decide", "tokens"]
