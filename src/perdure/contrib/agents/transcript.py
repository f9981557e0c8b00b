"""The streams of a workflow that runs an agent."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal

import perdure

# A character takes at most six bytes in JSON, so an entry always fits in a chunk.
_MOST_CHARACTERS = 50_000


@dataclass(frozen=True)
class Entry:
    """Something that was said or done. It is written once, when it is final."""

    kind: Literal["user", "model", "tool", "approval", "approved", "denied", "withdrawn"]
    agent: str
    text: str = ""  # a prompt, an answer, a tool's result, or the reason for a decision
    name: str = ""  # of the model or the tool
    arguments: str = ""  # a tool's, as JSON
    id: str = ""  # of an approval; for a model, the `source` of its tokens
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


tokens = perdure.Stream[str]("tokens")
conversation = perdure.Stream[Entry]("conversation")


def write(entry: Entry) -> None:
    conversation.write(replace(entry, text=_cut(entry.text), arguments=_cut(entry.arguments)))


def write_tool(agent: str, tool: str, arguments: Any, result: Any, seconds: float) -> None:
    write(Entry("tool", agent, as_text(result), tool, as_text(arguments), seconds=seconds))


def write_token(text: str) -> None:
    for start in range(0, len(text), _MOST_CHARACTERS):
        tokens.write(text[start : start + _MOST_CHARACTERS])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _cut(text: str) -> str:
    extra = len(text) - _MOST_CHARACTERS
    return f"{text[:_MOST_CHARACTERS]}… ({extra:,} more characters)" if extra > 0 else text
