"""The flow designer, with a real mouse, in a namespace of its own."""

import json
import re

import pytest
from playwright.sync_api import expect

from console.tests.support import card, press, submit
from tests.sdk.support import Place, Programs


@pytest.fixture
def place(server):
    return Place.new_namespace_on(server)


@pytest.fixture
def start_worker(place):
    with Programs() as programs:
        yield lambda: programs.worker("console.tests.flow_jobs", place, "--flows")


def call(page, place, method, **body):
    reply = page.request.post(
        f"/api/v1/perdure/{method}", data={"namespace": place.namespace, **body}
    )
    assert reply.ok, reply.text()
    return reply.json()


def design(page, place, *steps):
    document = json.dumps({"format": 1, "name": "shop", "steps": steps})
    call(page, place, "SaveFlow", document=document)
    page.goto(f"/namespaces/{place.namespace}/flows/edit?name=shop")
    expect(node(page, "")).to_be_visible()


def assign(id, value="1"):
    return {"type": "assign", "id": id, "variable": id, "value": value}


def node(page, id):
    return page.locator(f'.flow-canvas [data-step="{id}"]')


def expect_steps(page, *variables):
    expect(page.locator(".flow-step .flow-node code")).to_have_text([f"{v} = 1" for v in variables])


def drag(page, source, target):
    target.scroll_into_view_if_needed()
    source.hover()
    page.mouse.down()
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=4)
    page.mouse.up()


def add(page, piece, target=None, **fields):
    """Drags it from the palette, by default to the end, and opens its properties."""
    source = card(page, "Palette").get_by_role("button", name=piece, exact=True)
    drag(page, source, target or page.locator(".flow-gap").last)
    page.locator(".flow-node[aria-pressed=true]").dblclick()
    fill(page, **fields)


def fill(page, **fields):
    for label, text in fields.items():
        field = card(page, "Properties").get_by_label(label.replace("_", " "), exact=True)
        field.fill(text)
        field.blur()


def pick(page, label, option):
    page.get_by_role("group", name=label).get_by_role("button", name=option).click()


def test_a_drawn_flow_survives_the_death_of_its_worker(page, place, start_worker, tmp_path):
    worker = start_worker()
    page.set_viewport_size({"width": 1600, "height": 1200})
    page.goto(f"/namespaces/{place.namespace}/flows")
    press(page, "New flow")
    submit(page, Name="shop")
    node(page, "").dblclick()
    press(page, "Add input")
    fill(page, Name="item")

    add(page, "Call Activity")
    expect(node(page, "call_1")).to_contain_text("Activity is required")
    fill(page, Label="Look up the price", Activity_Name="price", item="item")
    pick(page, "Enable Retry", "Yes")
    fill(page, First_Retry_Interval="0.1", Max_Number_of_Attempts="4")
    expect(page.get_by_role("figure").locator("li")).to_have_text(
        ["1now", "2+100ms", "3+200ms", "4+400ms"]
    )
    press(page, "Add variable")
    fill(page, Variable="cents", Value="result.cents")

    add(page, "mail", text='f"{item} for {cents}"')
    pick(page, "Execution Mode", "Async")
    fill(page, Activity_Handle="letter")
    pick(page, "Enable Retry", "Yes")
    expect(node(page, "mail")).to_contain_text("'letter' is never awaited")

    add(page, "touch", path=repr(str(tmp_path / "touched")))
    pick(page, "Comment", "Yes")

    add(page, "charge")
    page.get_by_label("cents", exact=True).press_sequentially("ce")
    page.get_by_role("option", name="cents").click()
    press(page, "Add variable")
    fill(page, Variable="payment")
    pick(page, "Exception Handler", "Run a branch")
    fill(page, Error_Variable="error")
    branch = page.get_by_role("group", name="On failure").locator(".flow-gap")
    add(page, "Assign", branch, Variable="payment", Value="error.message")

    add(page, "Await", Result_Variable="receipt")
    page.get_by_role("checkbox", name="letter").check()
    add(page, "Return", Value="[cents, payment, receipt]")
    press(page, "Python")
    expect(page.get_by_label("Python", exact=True)).to_contain_text("# await perdure.run(")

    press(page, "Run")
    submit(page, item="tea")
    expect(node(page, "call_1")).to_contain_text('Completedattempt 3{"cents":300}')
    expect(node(page, "assign_1")).to_contain_text('"300 is too much"')
    expect(node(page, "charge")).to_contain_text("Handled")
    expect(node(page, "mail")).to_contain_text("Running")
    worker.kill()
    start_worker()

    result = card(page, "Result").locator("pre")
    expect(result).to_be_visible(timeout=60_000)
    assert json.loads(result.inner_text()) == [
        300,
        "300 is too much",
        "sent tea for 300 on attempt 2",
    ]
    expect(node(page, "mail")).to_contain_text("Completedattempt 2")
    assert not (tmp_path / "touched").exists()


def test_moving_copying_and_undoing(page, place):
    design(page, place, assign("a"), assign("b"), assign("c"))
    drag(page, node(page, "a"), page.locator(".flow-gap").last)
    expect_steps(page, *"bca")
    for keys, after in [
        (["Alt+ArrowUp"], "bac"),
        (["ArrowUp", "Control+c", "ArrowDown", "Control+v"], "babc"),
        (["Delete"], "bac"),
        (["Control+z"], "babc"),
        (["Control+z", "Control+z"], "bca"),
        (["Control+y"], "bac"),
    ]:
        for key in keys:
            page.keyboard.press(key)
        expect_steps(page, *after)

    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    page.reload()
    expect_steps(page, *"bac")


def test_a_conflict_is_shown_and_nothing_is_overwritten(page, place):
    design(page, place, assign("a"), assign("b"))
    theirs = json.dumps({"format": 1, "name": "shop", "steps": [assign("theirs")]})
    call(page, place, "SaveFlow", document=theirs, revision=1)

    node(page, "a").click()
    page.keyboard.press("Delete")
    press(page, "Load theirs")
    expect_steps(page, "theirs")
    assert "theirs" in call(page, place, "GetFlow", name="shop", draft=True)["document"]
    press(page, "Undo")
    expect_steps(page, "b")


def test_import_and_export(page, place, tmp_path):
    design(page, place)
    label = "<img src=x onerror=alert(1)> é"
    flow = {"format": 1, "name": "shop", "steps": [assign("a") | {"label": label}]}
    (tmp_path / "in.json").write_text(json.dumps(flow, ensure_ascii=False), "utf-16")

    with page.expect_file_chooser() as chooser:
        press(page, "Import")
    chooser.value.set_files(tmp_path / "in.json")
    expect(node(page, "a")).to_contain_text(label)
    with page.expect_download() as download:
        press(page, "Export")

    assert json.loads(download.value.path().read_bytes()) == flow


def test_a_signal_is_sent_from_the_run_and_a_failure_is_marked(page, place, start_worker):
    start_worker()
    wait = {"type": "signal", "id": "wait", "signal": "answer", "into": "x"}
    design(page, place, wait, assign("y", "x.missing"))
    press(page, "Run")
    submit(page)

    press(page, "Send the signal")
    submit(page, Value='{"n": 1}')

    expect(node(page, "wait")).to_contain_text('Completed{"n":1}')
    expect(node(page, "y")).to_contain_text("FailedKeyError: there is no field 'missing'")


def test_an_edit_among_300_steps_touches_only_its_own_node(page, place):
    design(page, place, *(assign(f"v{n}") for n in range(300)))
    node(page, "v150").dblclick()
    page.evaluate(
        """() => {
          window.touched = new Set();
          const note = ({ target }) =>
            touched.add((target.closest ? target : target.parentElement).closest(".flow-node"));
          const all = { subtree: true, childList: true, attributes: true, characterData: true };
          new MutationObserver((changes) => changes.forEach(note))
            .observe(document.querySelector(".flow-sheet"), all);
        }"""
    )
    page.get_by_label("Label").press_sequentially("Halfway")

    expect(page.get_by_label("This step in Python")).to_contain_text("# Halfway")
    assert page.evaluate("[...touched].map((node) => node?.dataset.step)") == ["v150"]

    press(page, "Python")
    expect(page.locator(".flow-python .is-on").last).to_contain_text("v150: int = ")
    expect(page.locator(".flow-python .is-on").last).to_be_in_viewport()
    assert page.locator("[data-line]").count() < 150


def saved_step(page, place):
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    document = call(page, place, "GetFlow", name="shop", draft=True)["document"]
    return json.loads(document)["steps"][0]


def test_what_is_typed_is_saved_or_refused_and_outlives_a_toggle(page, place):
    design(page, place, {"type": "call", "id": "c", "activity": "price", "retry": {}})
    node(page, "c").dblclick()
    page.get_by_label("Start to Close").press_sequentially("5m")
    fill(page, Max_Number_of_Attempts="7")
    page.get_by_label("Backoff Coefficient").press_sequentially("1,5")
    press(page, "Publish")
    expect(page.get_by_text("Leave out the comma")).to_be_visible()
    expect(page.get_by_text("Correct this field first")).to_be_visible()
    pick(page, "Enable Retry", "No")
    pick(page, "Enable Retry", "Yes")
    step = saved_step(page, place)
    assert (step["startToClose"], step["retry"]) == (300, {"maxAttempts": 7})


def test_run_uses_the_child_that_is_published_now(page, place, start_worker):
    def publish_child(value):
        steps = [{"type": "return", "id": "r", "value": value}]
        document = json.dumps({"format": 1, "name": "inner", "steps": steps})
        call(page, place, "PublishFlow", document=document)

    start_worker()
    publish_child("'old'")
    child = {"type": "child", "id": "c", "flow": "inner", "output": {"x": "result"}}
    design(page, place, child, {"type": "return", "id": "r", "value": "x"})
    press(page, "Publish")
    expect(page.get_by_text("Published version 1")).to_be_visible()
    publish_child("'new'")
    press(page, "Run")
    submit(page)
    expect(card(page, "Result")).to_contain_text("new")
    page.set_viewport_size({"width": 1000, "height": 800})
    expect(node(page, "c")).to_be_in_viewport()


def test_a_loop_shows_its_passes_and_its_failures(page, place, start_worker):
    start_worker()
    handled = {"input": {"cents": "item"}, "onError": {"then": "default", "default": "0"}}
    body = [{"type": "call", "id": "c", "activity": "charge", **handled}, assign("a")]
    design(page, place, {"type": "forEach", "id": "loop", "items": "[1, 2, 3]", "steps": body})
    press(page, "Run")
    submit(page)
    expect(card(page, "Result")).to_be_visible()
    for id, status in {"loop": "Completed", "c": "Handled", "a": "Completed"}.items():
        expect(node(page, id)).to_contain_text(re.compile(f"{status}.*3"))


def test_a_link_waits_for_edits_to_be_saved(page, place):
    design(page, place, assign("a"), assign("b"))
    page.route("**/SaveFlow", lambda route: route.abort())
    node(page, "a").click()
    page.keyboard.press("Delete")
    flows = page.get_by_label("Breadcrumbs").get_by_role("link", name="Flows")
    flows.click()
    expect(page.get_by_role("dialog", name="Your edits are not saved")).to_be_visible()
    press(page, "Stay")
    page.unroute("**/SaveFlow")
    flows.click()
    page.get_by_role("link", name="shop").click()
    expect_steps(page, "b")
