import json

import pytest
from playwright.sync_api import expect
from temporalio.client import WorkflowHistory

from console.tests import jobs
from console.tests.support import (
    HOSTILE,
    card,
    choose,
    expect_no_markup,
    expect_status,
    press,
    submit,
    visit,
)


def lane(page, name):
    return page.locator(".rows .lane").filter(has_text=name)


def test_a_workflow_is_started_followed_messaged_and_reset(page):
    visit(page, "/workflows")
    press(page, "Start workflow")
    submit(page, Type="order", Id="order-1", Input='"lamp"')
    expect(lane(page, "reserve").locator(".segment.green")).to_have_count(1)
    expect(lane(page, "reserve").locator(".segment.red")).to_have_count(2)

    press(page, "Query")
    expect(submit(page, Query_name="stage")).to_contain_text('"awaiting approval"')
    page.keyboard.press("Escape")
    press(page, "Update")
    expect(submit(page, Update_name="double", Input="21").locator("output")).to_have_text("42")
    page.keyboard.press("Escape")
    press(page, "Signal")
    submit(page, Signal_name="approved", Input='"finance"')

    expect_status(page, "Completed")
    expect(card(page, "Result")).to_contain_text("lamp is shipped by finance")
    expect(lane(page, "")).to_contain_text(["reserve", "double", "approved", "Sleep", "ship"])
    lane(page, "reserve").click()
    page.get_by_role("link", name="Open step").click()
    expect(card(page, "Result")).to_contain_text("lamp is reserved")
    expect(card(page, "Input")).to_contain_text('"lamp"')
    expect(page.locator(".attempt")).to_have_count(3)
    page.go_back()

    press(page, "Children 1")
    lane(page, "ship").click()
    page.get_by_role("link", name="order-1").click()  # its parent
    choose(page, "Reset")
    submit(page)
    expect(page.get_by_text("Original run", exact=True)).to_be_visible()


def test_a_failing_step_is_found_from_the_overview_and_retried(page, client, tmp_path):
    rates = tmp_path / "rates.json"
    handle = client.start(jobs.invoice.options(id="invoice-1"), str(rates))
    page.goto("/")
    card(page, "Needs attention").get_by_text("FileNotFoundError").click()
    page.get_by_role("link", name="invoice-1").click()
    expect(page.locator(".attempt")).to_have_count(2)
    rates.write_text('{"eur": 9}')
    press(page, "Retry now")
    assert handle.result() == 9


def test_a_blocked_workflow_shows_its_bug_and_is_terminated(page, client):
    client.start(jobs.buggy.options(id="buggy-1"))
    page.goto("/")
    expect(card(page, "Queues")).to_contain_text("Workflows")
    expect(card(page, "Queues")).not_to_contain_text("sticky")
    card(page, "Needs attention").get_by_text("KeyError: 'missing'").click()
    page.get_by_role("link", name="buggy-1").click()
    expect_status(page, "Blocked")
    expect(card(page, "Error")).to_contain_text('return {}["missing"]')
    choose(page, "Terminate")
    submit(page, Reason="it will never work")
    expect_status(page, "Terminated")


@pytest.mark.parametrize("refunds", [False, True])
def test_a_failed_workflow_is_resumed(page, client, tmp_path, refunds):
    rates = tmp_path / "rates.json"
    handle = client.start(jobs.settle, str(rates), refunds)
    visit(page, "/workflow", id=handle.id)
    expect_status(page, "Failed")
    rates.write_text('{"eur": 12}')
    press(page, "Resume")
    dialog = submit(page)
    if refunds:
        expect(dialog).to_contain_text("transcribe")
        assert handle.describe().status == "Failed"
        press(page, "Resume anyway")
    expect_status(page, "Completed")
    expect(card(page, "Result")).to_contain_text("12")

    visit(page, "/workflow", id=handle.id, run=handle.run_id)
    expect(page.get_by_text("Next run")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)


def test_workflows_are_signalled_in_bulk(page, client):
    handles = [client.start(jobs.order.options(id=f"many-{n}"), "pen") for n in range(2)]
    visit(page, "/workflows", filter="WorkflowId STARTS_WITH 'many-'")
    choose(page, "Signal all matching", "Bulk actions")
    submit(page, Signal_name="approved", Input='"all"', Reason="month end")
    assert [handle.result() for handle in handles] == ["pen is shipped by all"] * 2


def test_ten_thousand_events_are_searched_and_downloaded(page, client):
    client.run(jobs.fan_out.options(id="long"), 66)
    visit(page, "/workflow", id="long")
    expect(page.get_by_text("3,301 steps")).to_be_visible()
    assert lane(page, "").count() < 50
    page.locator(".rows").evaluate("rows => rows.scrollTo(0, rows.scrollHeight)")
    expect(lane(page, "reserve")).to_be_visible()
    page.get_by_label("Only with errors").check()
    expect(lane(page, "")).to_contain_text(["reserve"])
    expect(lane(page, "")).to_have_count(1)

    page.get_by_role("button", name="History").click()
    with page.expect_download() as download:
        press(page, "Download")
    events = WorkflowHistory.from_json("long", download.value.path().read_text()).events
    assert len(events) > 10_000
    assert [event.event_id for event in events] == list(range(1, len(events) + 1))
    [result] = events[-1].workflow_execution_completed_event_attributes.result.payloads
    assert json.loads(result.data) == "the last one is reserved"


def test_hostile_text_in_a_workflow_stays_text(page, client):
    client.start(jobs.protest.options(id=HOSTILE), HOSTILE)
    visit(page, "/workflow", id=HOSTILE)
    expect(page.locator(".subtitle")).to_have_text(HOSTILE)
    expect(card(page, "Error")).to_contain_text(HOSTILE)
    lane(page, "echo").click()
    expect(page.locator(".inspected .card").last).to_contain_text("<script>alert(2)</script>")
    expect_no_markup(page)
    page.get_by_role("button", name="History").click()
    lane(page, "Workflow execution failed").click()
    expect(page.locator(".inspected .card").last).to_contain_text("<script>alert(2)</script>")
    expect_no_markup(page)
