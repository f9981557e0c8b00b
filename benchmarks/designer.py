"""What each edit costs the browser, in a flow of 300 steps.

Run it as `python -m benchmarks.designer`, after `make console`. It counts the processor time of
the page's main thread, which is what delays a frame, up to the frame that shows the edit.
"""

import argparse
import itertools
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.table import Column, Table

from console.tests.conftest import FLAGS
from tests.serving import ServerProcess

ROUNDS = 20


def steps(count: int) -> Iterator[dict[str, Any]]:
    for n in range(count // 3):
        call = {"type": "call", "id": f"call{n}", "activity": "fetch", "external": True}
        yield call | {"input": {"1": f"{n}"}, "output": {f"page{n}": "result"}, "retry": {}}
        assign = {"type": "assign", "id": f"set{n}", "variable": "title", "value": f"page{n}.title"}
        yield {"type": "if", "id": f"if{n}", "condition": f"page{n}", "then": [assign]}


def measure(page: Page, count: int) -> Iterator[tuple[str, list[float]]]:
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_ms() -> float:
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * float(next(m["value"] for m in metrics if m["name"] == "TaskDuration"))

    def cost(action: Callable[[int], object]) -> list[float]:
        marks = [busy_ms()]
        for round in range(ROUNDS):
            action(round)
            marks.append(busy_ms())
        return [after - before for before, after in itertools.pairwise(marks)]

    def key(name: str) -> list[float]:
        return cost(lambda _: page.keyboard.press(name))

    node = page.locator(f'[data-step="call{count // 6}"]')
    page.get_by_label("Python", exact=True).wait_for()
    node.click()
    yield "Move a step", key("Alt+ArrowDown")
    yield "Undo", key("Control+z")
    yield "Duplicate a step", key("Control+d")
    yield "Delete a step", key("Delete")
    yield "Select the next step", key("ArrowUp")
    node.hover()
    page.mouse.down()
    yield "Move the mouse in a drag", cost(lambda n: page.mouse.move(500, 200 + 20 * n))
    page.mouse.up()
    node.dblclick()
    page.get_by_label("Label").focus()
    yield "Type a letter", key("a")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    count = parser.parse_args().steps
    document = json.dumps({"format": 1, "name": "long", "steps": list(steps(count))})
    columns = (Column(name, justify="right") for name in ("Median", "Worst"))
    table = Table("Action", *columns, title=f"Milliseconds, with {count:,} steps")
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess(Path(folder) / "perdure.db", http=True) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(base_url=server.http_url, viewport={"width": 1440, "height": 900})

        def call(method: str) -> float:
            began, body = time.perf_counter(), {"namespace": "default", "document": document}
            page.request.post(f"/api/v1/perdure/{method}", data=body, fail_on_status_code=True)
            return 1000 * (time.perf_counter() - began)

        call("SaveFlow")
        checks = "Check and compile, on the server", [call("CheckFlow") for _ in range(ROUNDS)]
        page.goto("/namespaces/default/flows/edit?name=long")
        for action, costs in (*measure(page, count), checks):
            table.add_row(action, f"{statistics.median(costs):.0f}", f"{max(costs):.0f}")
    Console().print(table)


if __name__ == "__main__":
    main()
