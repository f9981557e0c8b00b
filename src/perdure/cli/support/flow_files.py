"""`perdure flow check` and `compile`, which change nothing and need no database."""

import functools
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from perdure.cli.support import output, session
from perdure.cli.support.options import Common
from perdure.cli.support.sources import load_module
from perdure.core.errors import InvalidArgument, NotFound
from perdure.flows import checks, compiler, contracts, reading
from perdure.flows.analysis import Analysis
from perdure.flows.contracts import Contract, Contracts
from perdure.flows.document import Call, Child, Flow, walk, workflow_type
from perdure.flows.problems import BadFlow
from perdure.protocol import flows
from perdure.sdk.client.sync import SyncClient
from perdure.sdk.worker import catalogue
from perdure.sdk.worker.contracts import describe_all


def check(files: Sequence[Path], modules: Iterable[str], url: str, namespace: str) -> None:
    checked = _check(files, modules, url, namespace)
    if any(analysis.errors for _, analysis, _ in checked):
        sys.exit(1)
    for file, _, _ in checked:
        print(f"{file}: no errors")


def compile_file(file: Path, modules: Iterable[str], url: str, namespace: str) -> None:
    [(_, analysis, bound)] = _check([file], modules, url, namespace)
    if analysis.errors:
        sys.exit(1)
    children: compiler.Children = {}
    for step in walk(analysis.flow.steps, commented=False):
        if isinstance(step, Child) and step.id not in bound:
            fail(file, [f"its child flow {step.flow!r} is not known; publish it, and pass --db"])
    if _children(analysis.flow) and not session.is_missing(url):
        children = _descendants(url, namespace, analysis.flow, bound)
    sys.stdout.buffer.write(compiler.preview(analysis, bound, children=children).code.encode())


def _descendants(url: str, namespace: str, flow: Flow, bound: Contracts) -> compiler.Children:
    with session.connect(Common(db=url, namespace=namespace), "read") as client:
        return contracts.descendants(flow, bound, functools.partial(_published, client))


def _published(client: SyncClient, name: str, version: int) -> tuple[Flow, Contracts]:
    stored: flows.StoredFlow = session.call(client, flows.GetFlow("", name, False, version))
    return reading.read(stored.document), contracts.unpack(stored.contracts.encode())


def _check(
    files: Sequence[Path], modules: Iterable[str], url: str, namespace: str
) -> list[tuple[Path, Analysis, Contracts]]:
    read = read_all(files)
    activities, children = activities_in(modules), dict[str, Contract]()
    if not session.is_missing(url):
        registered, children = _ask(url, namespace, [flow for _, flow in read])
        activities += registered
    known = [activity.name for activity in activities] or None
    checked = []
    for file, flow in read:
        bound = contracts.bind(flow, activities, children)
        analysis = checks.check(flow, bound, known=known)
        report(file, analysis.problems)
        calls = (s for s in walk(flow.steps, commented=False) if isinstance(s, Call | Child))
        if known is None and any(not getattr(call, "external", False) for call in calls):
            advice = "so calls are not checked"
            report(file, [f"note: no activities are known, {advice}; pass --module or --db"])
        children.setdefault(flow.name, contracts.of_flow(flow, 0))
        checked.append((file, analysis, bound))
    return checked


def _ask(
    url: str, namespace: str, parents: list[Flow]
) -> tuple[list[Contract], dict[str, Contract]]:
    with session.connect(Common(db=url, namespace=namespace), "read") as client:
        known: flows.Catalogue = session.call(client, flows.GetCatalogue(""))
        children = {child.name: child for child in known.flows}
        for name, version in set().union(*map(contracts.pinned_children, parents)):
            with suppress(NotFound, InvalidArgument):  # the checks name the step
                child = contracts.of_flow(_published(client, name, version)[0], version)
                children[workflow_type(name, version)] = child
    return known.activities, children


def activities_in(modules: Iterable[str]) -> list[Contract]:
    loaded = [load_module(name) for name in modules]
    return describe_all(catalogue.read(loaded, may_be_empty=True).activities)


def read_all(files: Iterable[Path]) -> list[tuple[Path, Flow]]:
    """Children come before the flows that call them."""
    read = [(file, _read(file)) for file in files]
    ordered: list[tuple[Path, Flow]] = []
    while read:
        names = {flow.name for _, flow in read}
        leaves = (n for n, (_, flow) in enumerate(read) if not names & _children(flow))
        ordered.append(read.pop(next(leaves, 0)))
    return ordered


def _children(flow: Flow) -> set[str]:
    return {step.flow for step in walk(flow.steps) if isinstance(step, Child)} - {flow.name}


def _read(file: Path) -> Flow:
    try:
        with file.open("rb") as stream:
            return reading.read(stream.read(reading.MOST_FILE_BYTES + 1))
    except OSError as error:
        fail(file, [f"cannot be read: {error.strerror}"])
    except BadFlow as bad:
        fail(file, bad.problems)


def report(file: Path, problems: Iterable[object]) -> None:
    for problem in problems:
        print(f"{file}: {output.clean(str(problem))}", file=sys.stderr)


def fail(file: Path, problems: Iterable[object]) -> NoReturn:
    report(file, problems)
    sys.exit(1)
