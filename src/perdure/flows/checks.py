"""The checks of a flow. The designer, the commands and the worker all use these."""

from msgspec import UNSET

from perdure.flows import call_checks, inputs, names, races, scope, types
from perdure.flows import document as d
from perdure.flows.analysis import Analysis, Function, Walker
from perdure.flows.contracts import Contracts
from perdure.flows.problems import Problem
from perdure.flows.types import ANY, ERROR, NULL, NUMBERS, Type

_MOST_PASSES = 3
_MOST_BLOCKS = 8  # Python nests at most 20 blocks, and each of these takes two


def check(
    flow: d.Flow,
    contracts: Contracts,
    *,
    known: list[str] | None = None,
    focus: str = "",
    is_published: bool = False,
) -> Analysis:
    """`known` names the registered activities. Without it, a missing contract is no error.

    A version that `is_published` has only the errors that would keep it from being compiled.
    """
    widened: dict[str, Type] = {}
    about = contracts, known, focus, is_published
    for _ in range(_MOST_PASSES):
        checker = _Checker(flow, widened, *about)
        if not checker.run().has_widened:
            return checker.found
    return _Checker(flow, dict.fromkeys(widened, ANY), *about).run().found


class _Checker(Walker):
    def __init__(
        self,
        flow: d.Flow,
        widened: dict[str, Type],
        contracts: Contracts,
        known: list[str] | None,
        focus: str,
        is_published: bool,
    ) -> None:
        super().__init__(flow, widened, is_published)
        self._contracts, self._known, self._focus = contracts, known, focus
        self._started: dict[str, str] = {}  # each handle's step
        self._awaited: set[str] = set()
        self._left = self.scope.unawaited  # handles that are open at some end of the flow
        self._blocks = 0

    def run(self) -> "_Checker":
        flow = self.found.flow
        if trouble := names.flow_trouble(flow.name):
            self.report("name", trouble)
        for number, input in enumerate(flow.inputs):
            type = ANY if input.default is None else Type(input.type)
            if input.default is not UNSET and (why := inputs.misfit(input, input.default)):
                self.report(f"inputs.{number}.default", f"{input.name!r} {why}")
            self.assign(f"inputs.{number}.name", input.name, type, is_new=True)
        self._steps(flow.steps)
        self.found.can_end = not self.scope.has_ended
        if self.found.can_end:
            self._end(NULL)
        for handle, step in self._started.items():
            if handle not in self._awaited:
                why = "is never awaited, so the flow could end before it runs; add an Await"
                self.found.problems.append(Problem(step, "handle", f"{handle!r} {why}"))
            elif handle in self._left:
                why = "is not awaited on every path, and is dropped if the flow ends first"
                self.found.problems.append(Problem(step, "handle", f"{handle!r} {why}", True))
        return self

    def _end(self, result: Type) -> None:
        if not self.is_muted:
            self.found.returns.append(result)
            self._left |= self.scope.unawaited
        self.scope.has_ended = True

    def _steps(self, steps: list[d.Step]) -> None:
        outer, has_warned = self.step, self.scope.has_ended
        for step in steps:
            self.step = step
            self._show(step)
            if step.comment and not self.is_muted:
                self._commented(step)
                continue
            if self.scope.has_ended and not has_warned:
                self.report("", "this step is never reached", is_warning=True)
                has_warned = True
            self._step(step)
        self.step = outer

    def _show(self, step: d.Step) -> None:
        if step.id == self._focus:
            self.found.visible |= {n: self.found.types.get(n, ANY) for n in self.scope.certain}

    def _commented(self, step: d.Step) -> None:
        before, function = self.scope.copy(), self.function
        self.is_muted, self.function = True, Function()
        self._step(step)
        before.doubt(self.scope, f"is set by {_title(step)}, which is commented out")
        self.is_muted, self.function, self.scope = False, function, before

    def _step(self, step: d.Step) -> None:
        match step:
            case d.Call() | d.Child():
                self._invocation(step)
            case d.Await():
                self._await(step)
            case d.Assign():
                self.set_to("variable", step.variable, "value", step.value)
            case d.If():
                self.value("condition", step.condition)
                self._join([self._branch(step.then), self._branch(step.otherwise)])
            case d.ForEach():
                self._for_each(step)
            case d.While():
                self.value("condition", step.condition)
                self._after_loop(step, self._block(step.steps))
            case d.Parallel():
                self._parallel(step)
            case d.Timer():
                self.value("seconds", step.seconds, *NUMBERS)
            case d.Signal():
                self._signal(step)
            case d.Try():
                self._try(step)
            case d.Fail():
                self.value("message", step.message, "string")
                self.scope.has_ended = True
            case d.Return():
                if self.function is not self.found.functions["", 0]:
                    self.report("", "a Return cannot be in a Parallel or a concurrent For Each")
                self._end(self.value("value", step.value.strip() or "None").type)

    def _branch(self, steps: list[d.Step], *given: tuple[str, str, Type]) -> scope.Scope:
        """The scope at its end. It begins with the given variables set."""
        before, self.scope = self.scope, self.scope.copy()
        for field, name, type in given:
            self.assign(field, name, type, is_new=True)
        self._steps(steps)
        if isinstance(loop := self.step, d.ForEach):
            self._show(loop)
            if loop.into or loop.collect.strip():
                self.value("collect", loop.collect)
        end, self.scope = self.scope, before
        return end

    def _block(self, steps: list[d.Step], *given: tuple[str, str, Type]) -> scope.Scope:
        self._blocks += 1
        if self._blocks == _MOST_BLOCKS + 1:
            self.report("", f"loops and handlers nest at most {_MOST_BLOCKS} deep")
        end = self._branch(steps, *given)
        self._blocks -= 1
        return end

    def _catch(self, steps: list[d.Step], field: str, error: str) -> scope.Scope:
        return self._block(steps, *([(field, error, ERROR)] if error else []))

    def _join(self, ends: list[scope.Scope]) -> None:
        assert self.step is not None
        self.scope = scope.meet(ends, f"is set in only one branch of {_title(self.step)}")

    def _invocation(self, step: d.Call | d.Child) -> None:
        handler = step.on_error
        result = call_checks.check(self, step, self._contracts.get(step.id), self._known)
        if step.mode == "async":
            self.assign("handle", step.handle, Type("handle", result))
            if not self.is_muted and not names.variable_trouble(step.handle):
                self._started.setdefault(step.handle, step.id)
                self.scope.unawaited = self.scope.unawaited.plus(step.handle)
            return
        is_branching = handler.then == "branch"
        failed = (
            [self._catch(handler.steps, "onError.error", handler.error)] if is_branching else []
        )
        call_checks.map_output(self, step, result)
        if failed:
            self._join([self.scope, *failed])

    def _await(self, step: d.Await) -> None:
        if not step.handles or (step.mode == "one" and len(step.handles) > 1):
            self.report("handles", "choose one handle" + " or more" * (step.mode != "one"))
        results = []
        for name in step.handles:
            type = self.found.types.get(name, ANY)
            if name not in self.scope.certain:
                self.report("handles", self.why_unset(name, "handle"))
            elif type.kind != "handle":
                self.report("handles", f"{name!r} is a variable, not the handle of an async call")
            results.append(type.item)
            self.scope.unawaited = self.scope.unawaited.minus(name)
        if not self.is_muted:
            self._awaited.update(step.handles)
        if step.into:
            result = types.common(results)
            self.assign("into", step.into, types.list_of(result) if step.mode == "all" else result)

    def _after_loop(self, step: d.Step, end: scope.Scope) -> None:
        self.scope.doubt(end, f"is set only inside the loop {_title(step)}")
        self.scope.unawaited |= end.unawaited

    def _for_each(self, step: d.ForEach) -> None:
        item = ("item", step.item, self.value("items", step.items, "array").type.item)
        outer, first_use = self.function, len(self.uses)
        if step.concurrency > 1:
            self.function = self.found.functions[step.id, 0] = Function()
        end = self._block(step.steps, item)
        if step.concurrency > 1:
            self._leave(outer, self.scope.certain)
            for use in races.among_passes(self.uses[first_use:], self.scope.certain):
                why = f"is set before {_title(step)}, so its concurrent passes overwrite each other"
                advice = "use a new variable inside the loop, and Collect it"
                self.report_hazard(use.step, use.field, f"{use.name!r} {why}; {advice}")
        self._after_loop(step, end)
        if collected := self.found.values.get((step.id, "collect")):
            self.assign("into", step.into, types.list_of(collected.type))

    def _leave(self, outer: Function, shared: scope.NameSet) -> None:
        """What the inner function does not share stays its own, so that copies cannot collide."""
        inner, self.function = self.function, outer
        inner.shared = {name for name in (*inner.assigned, *inner.lent) if name in shared}
        outer.lent |= inner.shared

    def _parallel(self, step: d.Parallel) -> None:
        outer, after, uses = self.function, self.scope.copy(), []
        for number, lane in enumerate(step.lanes):
            self.function = self.found.functions[step.id, number] = Function()
            first_use = len(self.uses)
            end = self._branch(lane)
            uses.append(self.uses[first_use:])
            self._leave(outer, end.certain)
            for name in sorted((end.certain & after.certain) - self.scope.certain):
                self.report("lanes", f"two lanes set {name!r}; give each its own variable")
            after.certain |= end.certain
            after.unawaited -= self.scope.unawaited - end.unawaited
            after.unawaited |= end.unawaited - self.scope.unawaited
        for use in races.among_lanes(uses, self.scope.certain):
            why = f"is set here and used in another lane of {_title(step)}, which could come first"
            advice = "give each lane its own variable"
            self.report_hazard(use.step, use.field, f"{use.name!r} {why}; {advice}")
        self.scope = after

    def _signal(self, step: d.Signal) -> None:
        call_checks.check_name(self, "signal", step.signal)
        late = []
        if step.timeout.strip():
            self.value("timeout", step.timeout, *NUMBERS)
            late = [self._block(step.on_timeout)]
        elif step.on_timeout:
            self.report("timeout", "the timeout branch has steps, so a timeout is required")
        if step.into:
            self.assign("into", step.into, ANY)
        self._join([self.scope, *late])

    def _try(self, step: d.Try) -> None:
        tried = self._block(step.steps)
        self.scope.doubt(tried, f"may not be set yet when {_title(step)} fails")
        self._join([tried, self._catch(step.catch, "error", step.error)])


def _title(step: d.Step) -> str:
    return repr(step.label or step.id)
