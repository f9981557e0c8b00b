"""Context variables whose values travel with a call, in its header."""

from collections.abc import Iterable
from contextvars import Context, ContextVar, copy_context
from typing import Any

from temporalio.api.common.v1 import Header, Payload, Payloads

from perdure.core import headers
from perdure.core.errors import InvalidArgument
from perdure.sdk.converter import values
from perdure.sdk.errors import BadValue

_MOST_BYTES = 16 * 1024  # since each step stores them again
_UNSET: Any = object()


class Carry:
    def __init__(self, variables: Iterable[ContextVar[Any]] = ()) -> None:
        listed: Any = None if isinstance(variables, ContextVar | str) else list(variables)
        if listed is None or not all(isinstance(one, ContextVar) for one in listed):
            raise TypeError(f"carry takes a list of ContextVars, not {variables!r:.100}")
        self.variables: dict[str, ContextVar[Any]] = {
            headers.CARRIED + one.name: one for one in listed
        }
        if len(self.variables) < len(set(listed)):
            raise InvalidArgument("carried variables go by their names, and two have the same one")
        self._converters = {
            field: values.Converter(Any, f"the carried variable {one.name}", "function")
            for field, one in self.variables.items()
        }

    def __bool__(self) -> bool:
        return bool(self.variables)

    def add_to(self, header: Header) -> None:
        """Those that are set, as they are now."""
        for field, variable in self.variables.items():
            if (value := variable.get(_UNSET)) is not _UNSET:
                header.fields[field].CopyFrom(self._encode(field, value))

    def _encode(self, field: str, value: Any) -> Payload:
        converter = self._converters[field]
        payload = converter.add(Payloads(), value)
        if (size := payload.ByteSize()) > _MOST_BYTES:
            raise BadValue(
                f"{converter.what} is too large: {size:,} bytes, at most {_MOST_BYTES:,}"
            )
        return payload

    def restore(self, header: Header) -> None:
        for field, variable in self.variables.items():
            if field in header.fields:
                variable.set(self._converters[field].decode(header.fields[field]))

    def cleared(self) -> Context:
        """The current context without them, so that one which a call lacks is unset."""
        context, own = Context(), set(self.variables.values())
        for variable, value in copy_context().items():
            if variable not in own:
                context.run(variable.set, value)
        return context


NOTHING = Carry()


def carried_in(header: Header) -> Header | None:
    """All of them, whichever this process knows."""
    fields = {
        name: header.fields[name] for name in header.fields if name.startswith(headers.CARRIED)
    }
    return Header(fields=fields) if fields else None
