"""A checked flow as a module of the native SDK."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from msgspec import UNSET

from perdure.flows import (
    call_checks,
    checks,
    declarations,
    expressions,
    layout,
    names,
    operations,
    types,
)
from perdure.flows import document as d
from perdure.flows.analysis import Analysis, Function
from perdure.flows.contracts import Contracts
from perdure.flows.fields import Schema
from perdure.flows.layout import Code, Group, call, literal
from perdure.flows.names import variable
from perdure.flows.problems import BadFlow
from perdure.flows.source import Source


class Program(NamedTuple):
    code: str
    function: str  # the name of the workflow in it
    lines: dict[str, tuple[int, int]]  # each step's first and last, from 1


# Published flows, by their workflow types.
Children: TypeAlias = Mapping[str, tuple[d.Flow, Contracts]]


def compile_flow(flow: d.Flow, contracts: Contracts, version: int = 0) -> Program:
    analysis = checks.check(flow, contracts, is_published=version > 0)
    if analysis.errors:
        raise BadFlow(analysis.errors)
    return preview(analysis, contracts, version)


def preview(
    analysis: Analysis, contracts: Contracts, version: int = 0, children: Children | None = None
) -> Program:
    """Where the flow has errors, the code has `...` or `_`, and is only to be looked at.

    The module includes the `children`, so that it runs with no flow worker. They get types of
    their own, since whoever takes the module over may change them.
    """
    flow = analysis.flow
    parts = [(analysis, contracts, d.workflow_type(flow.name, version))]
    included = {type: f"{flow.name}.{type.replace('@', '.v')}" for type in children or {}}
    for type, (child, bound) in (children or {}).items():
        parts.append((checks.check(child, bound, is_published=True), bound, included[type]))
    namer = names.Namer({name for found, _, _ in parts for name in found.names})
    top, bodies, functions = Source(), [], []
    for found, bound, type in parts:
        functions.append(name := namer.new(found.flow.name, "flow"))
        bodies.append(_Compiler(found, bound, namer, top, included).workflow(name, type))
    uses_any = any(re.search(r"\bAny\b", line) for s in (top, *bodies) for line in s.statements)
    head = ['"""Generated from a Perdure flow."""', ""]
    head += ["from typing import Any", ""] * uses_any
    head += ["import perdure", "from perdure.sdk import flow"]
    head += ["", *top.lines] if top.lines else []
    shift = len(head) + 2
    lines = {id: (first + shift, last + shift) for id, (first, last) in bodies[0].spans.items()}
    code = "\n\n\n".join("\n".join(part) for part in (head, *(body.lines for body in bodies)))
    return Program(code + "\n", functions[0], lines)


class _Compiler:
    def __init__(
        self,
        analysis: Analysis,
        contracts: Contracts,
        namer: names.Namer,
        top: Source,
        included: Mapping[str, str],
    ) -> None:
        self._found = analysis
        self._contracts = contracts
        self._namer = namer
        self._top = top
        self._included = included
        self._out = Source()
        self._functions: list[Function] = []
        self._schemas: dict[int, str] = {}  # the constant that holds each

    def workflow(self, name: str, type: str) -> Source:
        flow, out = self._found.flow, self._out
        out.add(call("@perdure.workflow", ["name=", literal(type)], ["queue=", literal(d.QUEUE)]))
        out.add("@flow.traced")
        returns = types.common(self._found.returns).annotation()
        with out.block([call(f"async def {name}", *self._parameters()), f" -> {returns}"]):
            out.lines += layout.docstring(flow.description)
            self._function("", 0, {input.name for input in flow.inputs}, flow.steps)
            if self._found.can_end and returns != "None":
                out.add("return None")
        return out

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
                self._set(step.variable, self._noted(step, "value"))
            case d.If():
                self._body(["if ", self._noted(step, "condition")], step.then)
                if step.otherwise:
                    self._body("else", step.otherwise)
            case d.ForEach():
                self._for_each(step)
            case d.While():
                with out.block(["with ", call("flow.loop", id)]):
                    condition = call("flow.again", id, self._value(step, "condition"))
                    self._body(["while ", condition], step.steps)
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
                with out.block("try"):
                    self._body(["with ", call("flow.block", id)], step.steps)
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

    def _set(self, target: str, value: Code) -> None:
        """A variable that is set only here gets its type here, since mypy may not infer it."""
        name, function = variable(target), self._functions[-1]
        is_declared = function.assigned[name] != 1 or name in function.shared | function.lent
        if not is_declared and (annotation := self._annotation(name)) != "Any":
            name = f"{name}: {annotation}"
        self._out.add([f"{name} = ", value])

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
        name, arguments = self._declare(step), self._arguments(step)
        started = call(f"perdure.{'start' if step.mode == 'async' else 'run'}", name, *arguments)
        if "flow." in layout.flat(arguments):
            started = call("flow.call", started)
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

    def _declare(self, step: d.Call | d.Child) -> str:
        contract, arguments = self._contracts.get(step.id), self._found.arguments[step.id]
        given = [argument.name for argument in arguments if argument.name]
        parameters = [one.name for one in contract.parameters] if contract and given else given
        if isinstance(step, d.Call):
            name = self._namer.new(step.activity, "step")
            code = declarations.activity(step, contract, parameters, self._found.results[step.id])
        else:
            name = self._namer.new(step.flow, "step")
            type = d.workflow_type(step.flow, contract.version if contract else step.version or 0)
            code = declarations.child(step, self._included.get(type, type), parameters)
        self._top.add([f"{name} = ", code])
        return name

    def _arguments(self, step: d.Call | d.Child) -> list[Code]:
        arguments, written = self._found.arguments[step.id], list[Code]()
        values = expressions.gathered([argument.value for argument in arguments])
        for (name, _, schema), (code, *_) in zip(arguments, values, strict=True):
            if schema:
                code = call("flow.checked", code, self._schema(name, schema))
            written.append([f"{names.parameter(name)}=", code] if name else code)
        return written

    def _schema(self, parameter: str, schema: Schema) -> str:
        if id(schema) not in self._schemas:
            self._schemas[id(schema)] = name = self._namer.new(f"{parameter}_schema", "schema")
            self._top.add([f"{name}: dict[str, Any] = ", literal(schema)])
        return self._schemas[id(schema)]

    def _map(self, step: d.Step, variables: list[str]) -> None:
        for name in variables:
            self._set(
                name, call("flow.show", literal(step.id), self._value(step, f"output.{name}"))
            )

    def _for_each(self, step: d.ForEach) -> None:
        out, id = self._out, literal(step.id)
        item, items = variable(step.item), self._value(step, "items")
        collect = self._found.values.get((step.id, "collect"))
        collected = collect.type.annotation() if collect else "None"
        into = f"{variable(step.into)} = " if collect else ""
        if step.concurrency > 1:
            name = self._namer.new(step.id, "each")
            parameter = f"{item}: {self._annotation(step.item)}"
            with out.function([call(f"async def {name}", parameter), f" -> {collected}"]):
                self._function(step.id, 0, {step.item}, step.steps)
                if collect:
                    out.add(["return ", collect.operand(operations.ATOM)])
            about: list[Code] = [f"at_once={step.concurrency}", ["step=", id]]
            return out.add([into, call("await flow.each", items, name, *about)])
        # The steps may still read the variable that is about to be replaced.
        results = self._namer.new(f"{step.into}_so_far", "list") if collect else ""
        with out.block(["with ", call("flow.loop", id)]):
            if collect:
                out.add(f"{results} = flow.Collected[{collected}]()")
            with out.block([f"for {item} in ", call("flow.items", id, items)]):
                self._steps(step.steps)
                if collect:
                    out.add(call(f"{results}.add", collect.code))
            if collect:
                out.add([into, call("flow.show", id, f"{results}.values()")])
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
