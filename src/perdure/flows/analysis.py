"""What the checks find out about a flow, and their bookkeeping of names."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perdure.flows import expressions, fields, layout, names, types
from perdure.flows.document import Flow, Step, While
from perdure.flows.expressions import BadExpression, Value
from perdure.flows.problems import Problem, did_you_mean
from perdure.flows.races import Use, UseKind
from perdure.flows.scope import Scope
from perdure.flows.types import ANY, Type

_MOST_PROBLEMS = 200
_MOST_NAMES = 2000
_MOST_SUGGESTIONS = 10  # each takes as long as checking a hundred steps


@dataclass
class Function:
    """A function of the generated code: the workflow, a lane, or a concurrent loop's body."""

    assigned: Counter[str] = field(default_factory=Counter)
    lent: set[str] = field(default_factory=set)  # set by the functions inside it
    shared: set[str] = field(default_factory=set)  # set by it, and owned further out


class Argument(NamedTuple):
    name: str  # empty for one that goes by position
    value: Value
    schema: fields.Schema  # an outline, which the run checks the value against


@dataclass
class Analysis:
    flow: Flow
    problems: list[Problem] = field(default_factory=list)
    types: dict[str, Type] = field(default_factory=dict)
    values: dict[tuple[str, str], Value] = field(default_factory=dict)  # by step and field
    arguments: dict[str, list[Argument]] = field(default_factory=dict)
    results: dict[str, Type] = field(default_factory=dict)  # as contracts give them
    functions: dict[tuple[str, int], Function] = field(default_factory=dict)  # by step and lane
    returns: list[Type] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    visible: dict[str, Type] = field(default_factory=dict)  # at the step that is in focus
    can_end: bool = True  # by running out of steps

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_warning]


class Walker:
    """One pass over a flow. A variable has one type, which a pass may widen for the next."""

    def __init__(self, flow: Flow, widened: dict[str, Type], is_published: bool) -> None:
        self.found = Analysis(flow)
        self.is_published = is_published
        self.widened = widened
        self.has_widened = False
        self.scope = Scope.empty()
        self.function = self.found.functions["", 0] = Function()
        self.step: Step | None = None
        self.is_muted = False  # in a commented step
        self.result: Value | None = None  # what `result` means, in an output mapping
        self.mapped: set[str] = set()  # the other variables of that mapping
        self.uses: list[Use] = []  # of variables, in the order of the steps
        self._reads: list[str] = []  # by the latest expression
        self._errors = self._suggestions = 0
        self._schemas: dict[int, Type] = {}
        self._outlines: dict[int, fields.Schema] = {}

    def report(self, field: str, message: str, *, is_warning: bool = False) -> None:
        if self._is_heard():
            self._errors += not is_warning
            step = self.step.id if self.step else ""
            self.found.problems.append(Problem(step, field, message, is_warning))

    def report_hazard(self, step: str, field: str, message: str) -> None:
        """An error that leaves the code runnable. It must not stop the open runs of a version
        that was published before the check existed."""
        if self._is_heard() and not self.is_published:
            self._errors += 1
            self.found.problems.append(Problem(step, field, message))

    def _is_heard(self) -> bool:
        return not self.is_muted and self._errors < _MOST_PROBLEMS

    def suggest(self, name: str, known: Iterable[str]) -> str:
        if not self._is_heard() or self._suggestions == _MOST_SUGGESTIONS:
            return ""
        self._suggestions += 1
        return did_you_mean(name, sorted(known))

    def type_of(self, schema: dict[str, Any]) -> Type:
        """Converted once, since many steps can share one contract."""
        if not schema:
            return ANY
        if id(schema) not in self._schemas:
            self._schemas[id(schema)] = types.of_schema(schema)
        return ANY if self.is_muted else self._schemas[id(schema)]

    def outline_of(self, schema: fields.Schema) -> fields.Schema:
        if not schema:
            return {}
        if id(schema) not in self._outlines:
            self._outlines[id(schema)] = fields.outline(schema)
        return self._outlines[id(schema)]

    def value(self, field: str, text: str, *kinds: str) -> Value:
        value = self._translate(field, text, kinds)
        self._note_reads(field)
        return value

    def set_to(self, name_field: str, name: str, field: str, text: str) -> None:
        """Sets a variable to an expression."""
        value = self._translate(field, text, ())
        self._note_reads(field, but=name)
        constant = "" if self._reads else layout.flat(value.code)
        self._note(name, "update" if name in self._reads else "set", name_field, constant)
        self._define(name_field, name, value.type)

    def _note_reads(self, field: str, but: str = "") -> None:
        for name in self._reads:
            if name != but:
                self._note(name, "poll" if isinstance(self.step, While) else "read", field)

    def _note(self, name: str, kind: UseKind, field: str, constant: str = "") -> None:
        if self.step and not self.is_muted:
            self.uses.append(Use(name, kind, self.step.id, field, constant))

    def _translate(self, field: str, text: str, kinds: tuple[str, ...]) -> Value:
        assert self.step is not None
        value, self._reads = Value("..."), []
        try:
            if self._errors < _MOST_PROBLEMS:
                value = expressions.expect(expressions.translate(text, self._read), kinds, field)
        except BadExpression as error:
            self.report(field, str(error))
        self.found.values[self.step.id, field] = value
        return value

    def _read(self, name: str) -> Value:
        if name == "result" and self.result is not None:
            self._reads.append("")  # no variable, and no constant either
            return self.result
        self._reads.append(name)
        if self.is_muted and not names.variable_trouble(name):
            return Value(name)
        if name in self.mapped:
            raise BadExpression(f"{name!r} is set by this same mapping; use a later Assign step")
        if name not in self.scope.certain:
            raise BadExpression(self.why_unset(name, "variable", '; text goes in quotes: "{}"'))
        if self.found.types[name].kind == "handle":
            raise BadExpression(f"{name!r} is a handle; an Await step gives its result")
        return Value(name, self.found.types[name])

    def why_unset(self, name: str, what: str, otherwise: str = "") -> str:
        if name in self.scope.doubtful:
            return f"{name!r} {self.scope.doubtful[name]}"
        advice = self.suggest(name, self.scope.certain)
        return f"there is no {what} {name!r} here{advice or otherwise.format(name)}"

    def assign(self, field: str, name: str, type: Type, *, is_new: bool = False) -> None:
        """Sets a variable to what a step gives."""
        self._note(name, "set", field)
        self._define(field, name, type, is_new)

    def _define(self, field: str, name: str, type: Type, is_new: bool = False) -> None:
        if trouble := names.variable_trouble(name):
            return self.report(field, trouble)
        if len(self.found.names) == _MOST_NAMES and name not in self.found.names:
            return self.report(field, f"a flow has at most {_MOST_NAMES:,} variables")
        self.found.names.add(name)
        if self.is_muted:
            self.scope.certain = self.scope.certain.plus(name)
            return None
        known = self.found.types.get(name)
        if known is not None and "handle" in (known.kind, type.kind):
            owner = "another handle" if known.kind == "handle" else "a variable"
            self.report(field, f"{name!r} is already the name of {owner}")
            type = known
        elif is_new and name in self.scope.certain:
            self.report(field, f"{name!r} is already in use here; choose another name")
        elif known is not None or name in self.widened:
            before = self.widened.get(name) or known or ANY
            type = types.either(before, type)
            if _outline(type) != _outline(before):
                self.has_widened = True
            self.widened[name] = type
        self.found.types[name] = type
        self.function.assigned[name] += 1
        self.scope.certain = self.scope.certain.plus(name)
        return None


def _outline(type: Type) -> tuple[str, bool]:
    return type.annotation(), type.fields is None
