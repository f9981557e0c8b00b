"""Lines of generated code, with the steps that they came from."""

from collections.abc import Iterator
from contextlib import contextmanager

from perdure.flows import layout
from perdure.flows.document import Step
from perdure.flows.layout import INDENT, Code


class Source:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.statements: list[str] = []  # those that are not commented out
        self.spans: dict[str, tuple[int, int]] = {}
        self._depth = 0
        self._commented_at: int | None = None  # the depth at which the `#` stands
        self._is_fresh = True  # nothing has come since a block began

    def add(self, code: Code) -> None:
        self._write(layout.lines(code, self._depth))
        if self._commented_at is None:
            self.statements.append(layout.flat(code))

    def _write(self, lines: list[str]) -> None:
        if self._commented_at is not None:
            margin = INDENT * self._commented_at
            lines = [f"{margin}# {line.removeprefix(margin)}" for line in lines]
        self.lines += lines
        self._is_fresh &= not lines

    def _gap(self) -> None:
        if not self._is_fresh and self.lines[-1]:
            self.lines.append("")

    @contextmanager
    def block(self, header: Code) -> Iterator[None]:
        self.add([header, ":"])
        self._depth += 1
        self._is_fresh = True
        lines, statements = len(self.lines), len(self.statements)
        yield
        if len(self.statements) == statements and (
            self._commented_at is None or len(self.lines) == lines
        ):
            self.add("pass")
        self._depth -= 1

    @contextmanager
    def function(self, header: Code) -> Iterator[None]:
        if self.lines[-1] and not self.lines[-1].lstrip().startswith("#"):
            self.lines.append("")
        with self.block(header):
            yield
        self.lines.append("")

    @contextmanager
    def commenting(self, is_on: bool) -> Iterator[None]:
        before = self._commented_at
        if is_on and before is None:
            self._commented_at = self._depth
        yield
        self._commented_at = before

    @contextmanager
    def step(self, step: Step) -> Iterator[None]:
        self._gap()
        first = len(self.lines) + 1
        self._write(layout.comment(f"{step.label}\n{step.description}", self._depth))
        with self.commenting(step.comment):
            yield
        self.spans[step.id] = first, len(self.lines)
