"""A checked flow as a module of the native SDK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import UNSET

from perdure.flows import call_checks, checks, declarations, layout, names, types
from perdure.flows import document as d
from perdure.flows.analysis import Analysis, Function
from perdure.flows.contracts import Contracts
from perdure.flows.layout import Code, Group, call, literal
from perdure.flows.names import variable
from perdure.flows.problems import BadFlow
from perdure.flows.source import Source


class Program(NamedTuple):
    code: str
    function: str  # the name of the workflow in it
    lines: dict[str, tuple[int, int]]  # each step's first and last, from 1


def compile_flow(flow: d.Flow, contracts: Contracts, version: int = 0) -> Program:
    analysis = checks.check(flow, contracts)
    if analysis.errors:
        raise BadFlow(analysis.errors)
    return preview(analysis, contracts, version)


def preview(analysis: Analysis, contracts: Contracts, version: int = 0) -> Program:
    """Where the flow has errors, the code has `...` or `_`, and is only to be looked at."""
    return _Compiler(analysis, contracts).program(version)


class _Compiler:
    def __init__(self, analysis: Analysis, contracts: Contracts) -> None:
        self._found = analysis
        self._contracts = contracts
        self._namer = names.Namer(set(analysis.names))
        self._top = Source()
        self._out = Source()
        self._functions: list[Function] = []

    def program(self, version: int) -> Program:
        flow, out = self._found.flow, self._out
        name = self._namer.new(flow.name, "flow")
        type = literal(d.workflow_type(flow.name, version))
        out.add(call("@perdure.workflow", ["name=", type], ["queue=", literal(d.QUEUE)]))
        out.add("@flow.traced")
        returns = types.common(self._found.returns).annotation()
        with out.block([call(f"async def {name}", *self._parameters()), f" -> {returns}"]):
            out.lines += layout.docstring(flow.description)
            self._function("", 0, {input.name for input in flow.inputs}, flow.steps)
            if self._found.can_end and returns != "None":
                out.add("return None")
        uses_any = any(
            re.search(r"\bAny\b", line) for line in self._top.statements + out.statements
        )
        head = ['"""Generated from a Perdure flow."""', ""]
        head += ["from typing import Any", ""] * uses_any
        head += ["import perdure", "from perdure.sdk import flow", ""]
        head += [*self._top.lines, ""] if self._top.lines else []
        shift = len(head) + 1
        lines = {id: (first + shift, last + shift) for id, (first, last) in out.spans.items()}
        return Program("\n".join([*head, "", *out.lines, ""]), name, lines)

    def _parameters(self) -> list[Code]:
        """Only the last ones can have defaults in Python. A run is always given all of them."""
        parameters: list[Code] = []
        has_default = True
        for input in reversed(self._found.flow.inputs):
            has_default &= input.default is not UNSET and not isinstance(input.default, list | dict)
            default: Code = [" = ", literal(input.default)] if has_default else ""
            parameters.append([f"{variable(input.name)}: {self._annotation(input.name)}", default])
        return parameters[::-1]

    def _annotation(self, name: str) -> str:
        return self._found.types.get(name, types.ANY).annotation()

    def _function(self, id: str, lane: int, parameters: set[str], steps: list[d.Step]) -> None:
        self._functions.append(function := self._found.functions[id, lane])
        if function.shared:
            self._out.add(f"nonlocal {', '.join(sorted(function.shared))}")
        unsure = {name for name, count in function.assigned.items() if count > 1}
        for name in sorted((unsure | function.lent) - function.shared - parameters):
            self._out.add(f"{name}: {self._annotation(name)}")
        self._steps(steps)
        self._functions.pop()

    def _steps(self, steps: list[d.Step]) -> None:
        for step in steps:
            with self._out.step(step), self._top.commenting(step.comment):
                self._step(step)

    def _value(self, step: d.Step, field: str) -> Code:
        return self._found.values[step.id, field].code

    def _noted(self, step: d.Step, field: str) -> Code:
        return call("flow.note", literal(step.id), self._value(step, field))

    def _step(self, step: d.Step) -> None:
        out, id = self._out, literal(step.id)
        match step:
            case d.Call() | d.Child():
                self._invocation(step)
            case d.Await():
                handles = [variable(handle) for handle in step.handles] or ["..."]
                helper = {"all": "flow.all_of", "any": "flow.first_of"}.get(step.mode)
                self._wait(step, step.into, call(helper, *handles) if helper else handles[0])
            case d.Assign():
                self._set(step, step.variable, "value")
            case d.If():
                self._body(["if ", self._noted(step, "condition")], step.then)
                if step.otherwise:
                    self._body("else", step.otherwise)
            case d.ForEach():
                self._for_each(step)
            case d.While():
                self._body(["while ", self._noted(step, "condition")], step.steps)
            case d.Parallel():
                lanes = []
                for number, lane in enumerate(step.lanes):
                    name = self._namer.new(f"{step.id[:40]}_lane_{number + 1}", "lane")
                    lanes.append(f"{name}()")
                    with out.function(f"async def {name}() -> None"):
                        self._function(step.id, number, set(), lane)
                self._wait(step, "", call("flow.together", *lanes))
            case d.Timer():
                self._wait(step, "", call("perdure.sleep", self._value(step, "seconds")))
            case d.Signal():
                self._signal(step)
            case d.Try():
                self._body("try", step.steps)
                with self._handler(step, "flow.FAILURES", step.error, step.errors):
                    self._steps(step.catch)
            case d.Fail():
                message = self._noted(step, "message")
                type: list[Code] = [["type=", literal(step.error_type)]] if step.error_type else []
                out.add(["raise ", call("perdure.Fail", message, *type)])
            case d.Return() if step.value.strip():
                out.add(["return ", self._noted(step, "value")])
            case d.Return():
                out.add(call("flow.note", id, "None"))
                out.add("return None")

    def _set(self, step: d.Step, target: str, field: str) -> None:
        """A variable that is set only here gets its type here, since mypy may not infer it."""
        name, function = variable(target), self._functions[-1]
        is_declared = function.assigned[name] != 1 or name in function.shared | function.lent
        if not is_declared and (annotation := self._annotation(name)) != "Any":
            name = f"{name}: {annotation}"
        self._out.add([f"{name} = ", self._noted(step, field)])

    def _body(self, header: Code, steps: list[d.Step]) -> None:
        with self._out.block(header):
            self._steps(steps)

    def _wait(self, step: d.Step, into: str, awaitable: Code) -> None:
        target = f"{variable(into)} = " if into else ""
        self._out.add([target, call("await flow.wait", literal(step.id), awaitable)])

    @contextmanager
    def _handler(self, step: d.Step, kinds: str, into: str, only: list[str]) -> Iterator[None]:
        with self._out.block(f"except {kinds} as caught"):
            filter: list[Code] = [["only=", literal(only)]] if only else []
            target = f"{variable(into)} = " if into else ""
            self._out.add([target, call("flow.handle", literal(step.id), "caught", *filter)])
            yield

    def _invocation(self, step: d.Call | d.Child) -> None:
        out, handler = self._out, step.on_error
        name = self._namer.new(step.activity if isinstance(step, d.Call) else step.flow, "step")
        about = self._contracts.get(step.id), self._found.results[step.id]
        self._top.add([f"{name} = ", declarations.declare(step, *about)])
        arguments = [name, *(argument.code for argument in self._found.arguments[step.id])]
        started = call(f"perdure.{'start' if step.mode == 'async' else 'run'}", *arguments)
        if step.mode == "async":
            started = ["await ", started]
        elif isinstance(step, d.Call) and step.local:  # the history does not name its step
            started = call("flow.wait", literal(step.id), started)
        if handler.then == "default":
            default = self._value(step, "onError.default")
            started = call("flow.or_default", literal(step.id), started, default)
        if step.mode == "async":
            return out.add([f"{variable(step.handle)} = ", started])
        result = call_checks.result_name(step)
        statement: Code = [f"{result} = await " if step.output else "await ", started]
        mapped = [name for name in step.output if name != result]
        if handler.then != "branch":
            out.add(statement)
            return self._map(step, mapped)
        with out.block("try"):
            out.add(statement)
        with self._handler(step, "flow.CALL_FAILURES", handler.error, []):
            self._steps(handler.steps)
        if mapped:
            with out.block("else"):
                self._map(step, mapped)
        return None

    def _map(self, step: d.Step, variables: list[str]) -> None:
        for name in variables:
            self._set(step, name, f"output.{name}")

    def _for_each(self, step: d.ForEach) -> None:
        out, item, items = self._out, variable(step.item), self._value(step, "items")
        collect = self._found.values.get((step.id, "collect"))
        collected = collect.type.annotation() if collect else "None"
        if step.concurrency > 1:
            name = self._namer.new(step.id, "each")
            parameter = f"{item}: {self._annotation(step.item)}"
            with out.function([call(f"async def {name}", parameter), f" -> {collected}"]):
                self._function(step.id, 0, {step.item}, step.steps)
                if collect:
                    out.add(["return ", call("flow.bounded", collect.code)])
            each = call("flow.each", items, name, f"at_once={step.concurrency}")
            return self._wait(step, step.into if collect else "", each)
        # The steps may still read the variable that is about to be replaced.
        results = self._namer.new(f"{step.into}_so_far", "list") if collect else ""
        if collect:
            out.add(f"{results}: list[{collected}] = []")
        with out.block([f"for {item} in ", call("flow.items", literal(step.id), items)]):
            self._steps(step.steps)
            if collect:
                out.add(call(f"{results}.append", call("flow.bounded", collect.code)))
        if collect:
            out.add([f"{variable(step.into)} = ", call("flow.note", literal(step.id), results)])
        return None

    def _signal(self, step: d.Signal) -> None:
        signal = call("perdure.Signal[Any]", literal(step.signal))
        if not step.timeout.strip():
            return self._wait(step, step.into, [signal, ".receive()"])
        receive = Group(".receive(", [["timeout=", self._value(step, "timeout")]], ")")
        with self._out.block("try"):
            self._wait(step, step.into, [signal, receive])
        with self._handler(step, "TimeoutError", "", []):
            return self._steps(step.on_timeout)
