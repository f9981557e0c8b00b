"""Error groups, filters and the timeline: finding the executions and steps that matter."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

import perdure
from console.tests import jobs
from console.tests.support import card, press, submit, visit


def group(page, text):
    page.goto("/")
    found = card(page, "Needs attention").locator(".problem").filter(has_text=text)
    found.locator("summary").click()
    return found


def test_an_error_group_is_listed_and_paused_by_itself(page, client):
    handles = [client.start(jobs.sync, kind) for kind in ("key", "key", "os")]
    for handle in handles:
        visit(page, "/activity", id=handle.id)
        expect(page.locator(".facts-across")).to_contain_text("Attempt3")
    group(page, "KeyError: 'no'").get_by_role("button", name="Pause all matching").click()
    expect(page.get_by_role("dialog")).to_contain_text("2 open activities")
    submit(page)
    expect(page.get_by_text("Done for 2")).to_be_visible()
    assert [handle.describe().status for handle in handles] == ["Paused", "Paused", "Running"]
    group(page, "OSError: no").get_by_role("link", name="List exactly these").click()
    expect(page.locator("tbody tr").get_by_role("link")).to_have_text([handles[2].id])


def test_activities_that_failed_for_good_are_resumed_from_the_overview(page, client, tmp_path):
    rates = tmp_path / "rates.json"
    for n in range(3):
        with contextlib.suppress(perdure.Failed):
            client.run(jobs.load.options(id=f"load-{n}"), str(rates))
    rates.write_text('{"eur": 2}')
    failed = group(page, "3 activities").filter(has_text="load")
    failed.get_by_role("button", name="Resume all matching").click()
    submit(page, Most_a_second="50")
    expect(page.get_by_role("row").filter(has_text="Resume").first).to_contain_text("3 of 3 done")
    assert [client.handle(f"load-{n}").result() for n in range(3)] == [2, 2, 2]


def search(page, text):
    box = page.get_by_label("Filter").element_handle()
    box.fill(text)
    box.press("Enter")
    box.wait_for_element_state("hidden")  # a new box takes its place, and must get the next text


@pytest.mark.browser(timezone_id="Asia/Tokyo")
def test_a_filter_means_what_its_viewer_would_expect(page, client):
    client.run(jobs.echo.options(id="order in progress"), 1)
    visit(page, "/activities", status="Completed")
    rows = page.locator("tbody tr").get_by_role("link")
    search(page, "order in progress")
    expect(rows).to_have_text(["order in progress"])
    search(page, "ActivityId = 'a') OR (ActivityId = 'b'")
    expect(page.get_by_role("alert")).to_contain_text("Invalid query")
    lately = datetime.now(ZoneInfo("Asia/Tokyo")) - timedelta(hours=1)
    search(page, f"StartTime > '{lately:%F %R}' AND ActivityId STARTS_WITH 'order in'")
    expect(rows).to_have_text(["order in progress"])


def test_the_timeline_finds_slow_steps_and_children_that_timed_out(page, client):
    client.run(jobs.impatient.options(id="impatient"))
    visit(page, "/workflow", id="impatient")
    lanes = page.locator("button.lane")
    page.get_by_label("Longest first").check()
    expect(lanes).to_contain_text(["counter", "echo"])
    page.get_by_label("Only with errors").check()
    expect(lanes).to_contain_text(["counter"])
    expect(lanes).to_have_count(1)
    page.get_by_label("Find a step").fill("> 1h")
    expect(lanes).to_have_count(0)


def test_a_downloaded_history_with_a_large_value_replays(page, client):
    client.run(jobs.hoard.options(id="hoard"))
    visit(page, "/workflow", id="hoard", tab="history")
    with page.expect_download() as download:
        press(page, "Download")
    text = download.value.path().read_text()
    assert len(text) > 3_000_000
    with ThreadPoolExecutor(1) as thread:  # this one has the browser's event loop
        thread.submit(perdure.replay, perdure.History.from_json(text), [jobs.hoard]).result()


@pytest.mark.browser(viewport={"width": 360, "height": 700})
def test_on_a_phone_every_page_and_menu_is_on_the_screen(page, client):
    visit(page, "/workflow", id=client.start(jobs.counter).id)
    press(page, "More")
    for item in page.get_by_role("menuitem").all() + page.locator(".sidebar nav a").all():
        expect(item).to_be_in_viewport(ratio=1)
