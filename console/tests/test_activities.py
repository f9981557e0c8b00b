import re

import pytest
from playwright.sync_api import expect

import perdure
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


def test_a_failing_activity_is_found_read_paused_retried_and_seen_to_finish(page, client, tmp_path):
    rates = tmp_path / "rates.json"
    rates.write_text("not json")
    client.start(jobs.convert.options(id="convert-1"), str(rates))

    page.goto("/")
    card(page, "Needs attention").get_by_text("JSONDecodeError: Expecting value").click()
    page.get_by_role("link", name="convert-1").click()

    expect_status(page, "Failing")
    expect(page.get_by_role("timer")).to_contain_text(re.compile(r"in \d+m"))
    expect(page.locator(".attempt strong:text('Attempt')")).to_have_text(["Attempt 2", "Attempt 1"])
    page.reload()
    frames = page.locator(".attempt[open] .frames li")
    expect(frames.locator("strong")).to_have_text(["read_rates", "convert"])
    expect(frames.first).to_contain_text("return json.loads(")
    page.get_by_role("button", name="library frames").first.click()
    expect(frames.first).to_contain_text("raw_decode")

    press(page, "Pause")
    expect_status(page, "Paused")
    rates.write_text('{"eur": 117}')
    press(page, "Retry now")
    expect_status(page, "Completed")
    expect(card(page, "Result")).to_contain_text("117")
    expect(page.locator(".attempt").first).to_contain_text("Attempt 3Completed")


def test_hostile_text_stays_text(page, client):
    client.start(jobs.complain.options(id=HOSTILE), HOSTILE)
    client.start(perdure.remote(HOSTILE).options(id="..", queue=HOSTILE), {HOSTILE: HOSTILE})

    page.goto("/")
    expect(card(page, "Queues")).to_contain_text(HOSTILE)
    card(page, "Needs attention").get_by_text(f"ValueError: {HOSTILE}").click()
    page.locator(".problem[open]").get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".subtitle")).to_have_text(HOSTILE)
    expect(card(page, "Attempts")).to_contain_text(f"ValueError: {HOSTILE}")
    expect(card(page, "Input")).to_contain_text("<script>alert(2)</script>")
    expect_no_markup(page)

    visit(page, "/activities")
    page.get_by_role("button", name=HOSTILE).first.click()  # its type, which becomes a filter
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="..", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect_no_markup(page)


def test_starting_keeps_every_digit_and_explains_bad_json(page, client):
    visit(page, "/activities")
    press(page, "Start activity")
    dialog = submit(page, Type="echo", Id="digits", Input="{oops")
    expect(dialog.get_by_role("alert")).to_contain_text("Input must be JSON")
    submit(page, Input="[9007199254740993, 1.0]")
    expect(card(page, "Result")).to_contain_text("9007199254740993")
    assert repr(client.handle("digits").result()) == "[9007199254740993, 1.0]"


def test_options_are_edited_and_a_result_is_given_by_hand(page, client):
    handle = client.start(jobs.echo.options(id="by-hand", queue="nobody"), 1)
    visit(page, "/activity", id="by-hand")
    expect_status(page, "No worker")
    choose(page, "Edit options")
    submit(page, Heartbeat="1m 30s", Most_attempts="7")
    expect(card(page, "Timeouts")).to_contain_text("Heartbeat1m 30s")
    expect(card(page, "Retries")).to_contain_text("Most attempts7")
    press(page, "Pause")
    expect_status(page, "Paused")
    choose(page, "Reset")
    submit(page)
    expect_status(page, "No worker")
    choose(page, "Complete by hand")
    submit(page, Result='"approved"')
    assert handle.result() == "approved"
    press(page, "Delete")
    submit(page)
    page.wait_for_url("**/activities")
    visit(page, "/activity", id="by-hand")
    expect(page.get_by_role("alert")).to_contain_text("Not found")


@pytest.mark.parametrize(
    ("action", "fields", "status"),
    [
        ("Cancel", {}, "Canceled"),
        ("Terminate", {"Reason": "wrong month"}, "Terminated"),
        ("Fail by hand", {"Message": "wrong month"}, "Failed"),
    ],
)
def test_a_running_activity_shows_progress_and_stops_once_confirmed(
    page, client, action, fields, status
):
    handle = client.start(jobs.export)
    visit(page, "/activity", id=handle.id)
    expect(card(page, "Progress").get_by_role("progressbar")).to_have_attribute("value", "3")
    expect(page.locator(".attempt")).to_have_text([re.compile("Attempt 1Running on")])
    choose(page, action)
    press(page, "Go back")
    assert handle.describe().status == "Running"
    choose(page, action)
    submit(page, **fields)
    expect_status(page, status)


def test_a_list_is_filtered_paged_shared_and_acted_on_in_bulk(page, client):
    for n in range(53):
        client.start(jobs.echo.options(id=f"bulk-{n}", queue="bulk"), n)
    client.start(jobs.echo.options(id="bystander", queue="nobody"), 0)
    visit(page, "/activities")
    box, rows = page.get_by_label("Filter"), page.locator("tbody tr")
    box.fill("Queue = 'bulk'")
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Invalid query")
    box.fill("TaskQueue = 'bulk'")
    box.press("Enter")
    expect(page.get_by_label("Paging")).to_contain_text("50 of 53 activities")
    press(page, "Next")
    page.reload()
    expect(rows.get_by_role("link")).to_have_text(["bulk-2", "bulk-1", "bulk-0"])
    press(page, "Previous")
    expect(rows).to_have_count(50)

    choose(page, "Pause all matching", "Bulk actions")
    submit(page)
    expect(page.get_by_role("button", name="Paused 53")).to_be_visible()
    choose(page, "Terminate all matching", "Bulk actions")
    expect(page.get_by_role("dialog")).to_contain_text("53 open activities will be ended")
    submit(page, Reason="a bad import")
    expect(rows.filter(has_text="a bad import")).to_contain_text("53 of 53 done")
    assert client.handle("bulk-7").describe().status == "Terminated"
    assert client.handle("bystander").describe().status == "Running"
