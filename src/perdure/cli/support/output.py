"""Tables and fields for people, and JSON for scripts. Users' text never steers the terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import msgspec
from google.protobuf import json_format
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from perdure.core.schedule.spec import span_text
from perdure.sdk import InvalidArgument, Status

_WIDEST_ALIGNED = 60  # a longer cell pushes its own row aside, and not all the others
_COLOURS = {"Running": "cyan", "Paused": "yellow", "Completed": "green"}
_COLOURS |= {"Failed": "red", "TimedOut": "red"}


def clean(text: str, keep: str = "") -> str:
    """Control and invisible characters become their JSON escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else json.dumps(c)[1:-1] for c in text)


def note(text: str) -> None:
    """For people, on standard error, so that scripts read only the data."""
    print(clean(text), file=sys.stderr)


def confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise InvalidArgument(f"{question} There is no terminal to ask on, so pass --yes.")
    print(clean(question), "[y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        sys.exit("Nothing was changed.")


@contextmanager
def spinner(text: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import SpinnerColumn, TextColumn

    with _live(SpinnerColumn(), TextColumn("{task.description}", markup=False)) as live:
        live.add_task(clean(text))
        yield


@contextmanager
def progress(text: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with how many are done."""
    from rich.progress import MofNCompleteColumn, Progress

    with _live(*Progress.get_default_columns(), MofNCompleteColumn()) as live:
        task = live.add_task(text, total=total, visible=total > 1)
        yield lambda done: live.update(task, completed=done)


def _live(*columns: Any) -> Any:
    from rich.progress import Progress  # slow to import

    return Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


def to_json(value: Any, indent: int | None = 2) -> str:
    """Durations are seconds, and bytes are base64."""
    plain = msgspec.to_builtins(
        value, builtin_types=[timedelta], enc_hook=json_format.MessageToDict
    )
    text = json.dumps(plain, indent=indent, ensure_ascii=False, default=timedelta.total_seconds)
    return "\n".join(map(clean, text.split("\n")))


def print_json(value: Any, indent: int | None = 2) -> None:
    print(to_json(value, indent), flush=True)


def done(as_json: bool, said: str, facts: Any) -> None:
    """The end of a command that has changed something."""
    if as_json:
        print_json(facts)
    else:
        note(said)


def rows(entries: Sequence[Any], columns: Sequence[str], as_json: bool, none: str) -> None:
    """JSON has every field of each entry, and the table only those that are named."""
    if as_json:
        print_json(entries)
    elif entries:
        table(entries, columns)
    else:
        note(none)


def table(entries: Iterable[Any], columns: Sequence[str]) -> None:
    """Nothing is cut or wrapped, so an id can always be copied."""
    lines = [[Text(_label(name).upper(), "bold") for name in columns]]
    for entry in entries:
        fields = entry if isinstance(entry, Mapping) else vars(entry)
        lines.append([cell(fields[name]) for name in columns])
    _align(lines)


def fields(values: Mapping[str, Any]) -> None:
    """Those that are unset are left out."""
    cells = {_label(name).capitalize(): cell(value) for name, value in values.items()}
    _align([[Text(name, "bold"), value] for name, value in cells.items() if value])


def section(title: str) -> None:
    _print(Text(f"\n{clean(title)}", "bold"))


def paragraph(text: str) -> None:
    """Indented, so that its lines cannot pass for the command's own."""
    for line in text.split("\n"):
        print(f"  {clean(line)}")


def cell(value: Any) -> Text:
    match value:
        case None:
            return Text()
        case Status():
            return Text(value, _COLOURS.get(value, "dim"))
        case bool():
            return Text("yes" if value else "no")
        case datetime():
            return Text(f"{value.astimezone():%Y-%m-%d %H:%M:%S %Z}")
        case timedelta():
            return Text(span_text(value // timedelta(microseconds=1)))
        case list() | tuple():
            return Text(", ").join(map(cell, value))
    return Text(clean(str(value)))


def _label(name: str) -> str:
    return name.removesuffix("_at").replace("_", " ")


def _align(lines: list[list[Text]]) -> None:
    columns = zip(*lines, strict=True)
    widths = [min(max(cell_len(c.plain) for c in column), _WIDEST_ALIGNED) for column in columns]
    whole = Text()
    for line in lines:
        padded = Text()
        for text, width in zip(line, widths, strict=True):
            padded.append(text).append(" " * (max(width - cell_len(text.plain), 0) + 2))
        padded.rstrip()
        whole.append(padded).append("\n")
    _print(whole, end="")


def _print(text: Text, end: str = "\n") -> None:
    Console(soft_wrap=True).print(text, end=end)
