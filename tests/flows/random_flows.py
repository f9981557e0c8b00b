"""Random valid flows full of hostile text, each with a model that says what it must do.

The model is closures over a dict of variables. It shares no code with the compiler.
"""

import itertools
import random

PIECES = [
    *"\n\r\t\0\x0b\x0c\x1c\x85\u2028\u202e\ufeff\\'\"#{}%é漢😀 ",
    *['"""', "'''", "\\N{", "\\\n", "{0.__class__}", "{x}", "\nimport os\n", '"); exit(); ("'],
    *["type: int", "# coding: utf-7", "fmt: off", "\rraise SystemExit", "long " * 25],
]
VARIABLES = ["a", "b", "echo", "test", "result", "print"]


class Failure(Exception):
    pass


class Returned(Exception):
    pass


class Maker:
    """Every variable holds text, and is set before any step that is picked at random."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.numbers = itertools.count()
        self.log = []

    def flow(self):
        given = {name: self.text() for name in VARIABLES}
        steps, model = self.steps(VARIABLES, VARIABLES, 3, may_end=True)
        steps.append({"type": "return", "id": "end", "value": f"[{', '.join(VARIABLES)}]"})
        inputs = [{"name": name, "type": "string", "default": given[name]} for name in given]
        try:
            model(given)
            outcome = "returns", list(given.values())[: len(VARIABLES)]
        except (Failure, Returned) as end:
            outcome = "fails" if isinstance(end, Failure) else "returns", end.args[0]
        about = {"format": 1, "name": "test", "description": self.text()}
        return about | {"inputs": inputs, "steps": steps}, outcome

    def text(self):
        return "".join(self.chance.choices(PIECES, k=self.chance.randrange(5)))

    def value(self, names, depth=2):
        name, text = self.chance.choice(names), self.text()
        if not depth:
            return self.chance.choice([(name, lambda v: v[name]), (repr(text), lambda v: text)])
        (a, first), (b, second) = self.value(names, depth - 1), self.value(names, depth - 1)
        template = text.replace("{", "{{").replace("}", "}}") + f"{{{name}}}"
        return self.chance.choice(
            [
                (a, first),
                (f"(({a}) + ({b}))[:40]", lambda v: (first(v) + second(v))[:40]),
                (f"f{template!r}", lambda v: text + v[name]),
                (f"{{{text!r}: {a}}}[{text!r}]", first),
                (f"({a}) or ({b})", lambda v: first(v) or second(v)),
                (f"({a}) if ({b}) else {name}", lambda v: first(v) if second(v) else v[name]),
                (f"f\"{{len({name}) - (2 - 1):03}}{{'#'}}\"", lambda v: f"{len(v[name]) - 1:03}#"),
                (f"'-'.join([{a}, {b}]).upper()", lambda v: f"{first(v)}-{second(v)}".upper()),
            ]
        )

    def steps(self, reads, writes, depth, may_end):
        steps, models = [], []
        for _ in range(self.chance.randrange(depth == 3, 4) + (depth == 3)):
            makers = [self.assign, self.call, self.call_async, self.timer]
            if depth:
                makers += [self.choice, self.each, self.loop, self.lanes, self.guard, self.handled]
            if may_end and depth < 3:
                makers.append(self.ending)
            made, model = self.chance.choice(makers)(reads, writes, depth - 1, may_end)
            is_commented = self.chance.random() < 0.15
            for step in made:
                step |= {"id": f"s{next(self.numbers)}", "comment": is_commented}
                steps.append(step | {"label": self.text()[:250], "description": self.text()})
            models += [] if is_commented else [model]
        return steps, lambda v: [model(v) for model in models]

    def assign(self, reads, writes, *_):
        name, (text, value) = self.chance.choice(writes), self.value(reads)
        step = {"type": "assign", "variable": name, "value": text}
        return [step], lambda v: v.update({name: value(v)})

    def _echo(self, reads, writes):
        name, (text, value) = self.chance.choice(writes), self.value(reads)

        def model(v):
            v[name] = value(v)
            self.log.append(v[name])

        retry = {"nonRetryable": ["x" + self.text().replace("\0", "")[:200]]}
        return (
            {"type": "call", "activity": "echo", "input": {"value": text}, "retry": retry},
            name,
            model,
        )

    def call(self, reads, writes, *_):
        step, name, model = self._echo(reads, writes)
        output = self.chance.choice(["result", "[result][0]"])
        return [step | {"output": {name: output}, "local": self.chance.random() < 0.2}], model

    def call_async(self, reads, writes, *_):
        step, name, model = self._echo(reads, writes)
        handle = f"h{next(self.numbers)}"
        mode = self.chance.choice(["one", "any"])
        wait = {"type": "await", "mode": mode, "handles": [handle], "into": name}
        return [step | {"mode": "async", "handle": handle}, wait], model

    def timer(self, *_):
        signal = "s" + self.text().replace("\0", "")[:200]
        waits = [{"type": "signal", "signal": signal, "timeout": "0.001"}]
        return [self.chance.choice([*waits, {"type": "timer", "seconds": "0"}])], lambda v: None

    def choice(self, reads, *rest):
        text, value = self.value(reads)
        (then, yes), (otherwise, no) = self.steps(reads, *rest), self.steps(reads, *rest)
        step = {"type": "if", "condition": f"len({text}) % 2", "then": then, "else": otherwise}
        return [step], lambda v: (yes if len(value(v)) % 2 else no)(v)

    def each(self, reads, writes, depth, may_end):
        item, own, into = (f"{word}{next(self.numbers)}" for word in ("item", "own", "all"))
        items, name = [self.text(), self.text()], self.chance.choice(writes)
        at_once = self.chance.choice([1, 2])
        inner = [*reads, item, own], [own] if at_once > 1 else [*writes, own], depth
        body, run = self.steps(*inner, may_end and at_once == 1)
        body.insert(0, {"type": "assign", "id": own, "variable": own, "value": item})

        def model(v):
            kept = []
            for v[item] in items:
                v[own] = v[item]
                run(v)
                kept.append(v[own])
            v[name] = "|".join(kept)

        step = {"type": "forEach", "items": repr(items), "item": item, "concurrency": at_once}
        step |= {"steps": body, "collect": own, "into": into}
        return [step, {"type": "assign", "variable": name, "value": f"join({into}, '|')"}], model

    def loop(self, reads, *rest):
        n = f"n{next(self.numbers)}"
        body, run = self.steps(reads, *rest)
        body.insert(0, {"type": "assign", "id": n, "variable": n, "value": f"{n} + 1"})
        step = {"type": "while", "condition": f"{n} < 2", "steps": body}
        return [{"type": "assign", "variable": n, "value": "0"}, step], lambda v: (run(v), run(v))

    def lanes(self, reads, writes, depth, _):
        """No lane reads what another writes, so the model can run them in turn."""
        shares = self.chance.sample(writes, min(2, len(writes)))
        common = [name for name in reads if name not in shares]
        made = [self.steps([*common, name], [name], depth, False) for name in shares]
        step = {"type": "parallel", "lanes": [steps for steps, _ in made]}
        return [step], lambda v: [run(v) for _, run in made]

    def guard(self, reads, *rest):
        (body, run), (catch, recover) = self.steps(reads, *rest), self.steps(reads, *rest)

        def model(v):
            try:
                run(v)
            except Failure:
                recover(v)

        return [{"type": "try", "steps": body, "catch": catch}], model

    def handled(self, reads, *rest):
        (text, value), (steps, run) = self.value(reads), self.steps(reads, *rest)
        step = {"type": "call", "activity": "refuse", "input": {"why": text}}
        step["onError"] = {"then": "branch", "steps": steps}
        return [step], lambda v: (self.log.append(value(v)), run(v))

    def ending(self, reads, *_):
        (text, value), fails = self.value(reads), self.chance.random() < 0.6

        def model(v):
            raise (Failure if fails else Returned)(value(v))

        failure = {"type": "fail", "message": text, "errorType": self.text()[:250]}
        return [failure if fails else {"type": "return", "value": text}], model
