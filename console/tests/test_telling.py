"""The console says what will happen, and what did."""

import contextlib
import os
import signal

import pytest
from playwright.sync_api import expect

import perdure
from console.tests import jobs
from console.tests.support import call, card, choose, expect_status, press, submit, visit


def test_a_reset_names_the_run_that_it_ends(page, client):
    first = client.start(jobs.counter.options(id="twice"))
    visit(page, "/workflow", id="twice", tab="history")
    expect(page.get_by_text("Workflow task completed")).to_be_visible()
    first.signal(jobs.count, 1)
    first.result()
    live = client.start(jobs.counter.options(id="twice"))
    visit(page, "/workflow", id="twice", run=first.run_id)
    choose(page, "Reset")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"the later run {live.run_id}")
    dialog.get_by_label("Deliver again").uncheck()
    dialog.get_by_label("Go back to").select_option(index=dialog.locator("option").count() - 1)
    submit(page)
    expect(page.get_by_text("Original run")).to_be_visible()
    expect_status(page, "Running")


def test_a_dropped_signal_does_not_look_delivered(page, client):
    visit(page, "/workflow", id=client.start(jobs.counter).id)
    press(page, "Signal")
    submit(page, Signal_name="count", Input='"many"')
    expect(page.get_by_text("It dropped 1 signal named count")).to_be_visible()
    expect(page.locator("button.lane")).to_contain_text(["count dropped"])


def test_a_step_from_before_a_resume_can_be_opened(page, client, tmp_path):
    rates = tmp_path / "rates.json"
    with contextlib.suppress(perdure.Failed):
        client.run(jobs.settle.options(id="linked"), str(rates), False)
    rates.write_text('{"eur": 2}')
    client.handle("linked").resume()
    visit(page, "/workflow", id="linked")
    page.locator("button.lane").filter(has_text="echo").click()
    page.get_by_role("link", name="Open step").click()
    expect(card(page, "Result")).to_contain_text("kept")


def test_a_limit_is_replaced_only_on_purpose(page):
    visit(page, "/limits")
    press(page, "Set a limit")
    expect(submit(page, Name="scales", Most_starts="9")).to_contain_text("is now 2 at once")


def test_a_schedule_is_created_edited_and_says_that_it_skipped(page, client):
    visit(page, "/schedules")
    press(page, "New schedule")
    page.get_by_label("Kind").select_option("workflow")
    submit(page, Id="made", When="every 1000d 1h 1s", Type="counter")
    expect(page.locator(".subtitle")).to_have_text("Every 1000d 1h 1s")
    for outcome in ("Started made-", "Nothing was started"):
        press(page, "Trigger")
        submit(page)
        expect(page.get_by_text(outcome)).to_be_visible()
    page.keyboard.press("Escape")
    press(page, "Edit")
    submit(page, When="0 9 29 2 *", Time_zone="Europe/Paris")
    expect(page.locator(".subtitle")).to_have_text("At 09:00 on day 29 in Feb (Europe/Paris)")


def test_a_scheduled_activity_gets_its_declared_options(page, client):
    client.run(jobs.weigh, 1)
    visit(page, "/schedules")
    press(page, "New schedule")
    expect(page.locator("datalist option[value=weigh]")).to_be_attached()
    submit(page, Id="weekly", When="0 0 29 2 *", Type="weigh", Input="2.0")
    press(page, "Trigger")
    submit(page)
    card(page, "Recent runs").get_by_role("link", name="weekly").click()
    expect(card(page, "Result")).to_contain_text('"2.0"')
    expect(card(page, "Timeouts")).to_contain_text("Start to close42s")


def test_an_edited_schedule_keeps_the_names_of_its_arguments(page, client):
    client.schedule(perdure.Schedule("named", cron="0 0 29 2 *"), jobs.weigh, 5)
    visit(page, "/schedule", id="named")
    press(page, "Edit")
    submit(page, Input="6")
    expect(card(page, "Input")).to_contain_text("6")
    stored = call(page, "temporal/DescribeSchedule?noPayloadShorthand", scheduleId="named")
    assert "perdure-name" in str(stored)


def test_a_stalled_server_is_noticed_and_the_page_catches_up(page, server, client):
    handle = client.start(jobs.counter)
    visit(page, "/workflow", id=handle.id)
    expect_status(page, "Running")
    os.kill(server.pid, signal.SIGSTOP)
    try:
        expect(page.get_by_text("The server is not answering")).to_be_visible()
    finally:
        os.kill(server.pid, signal.SIGCONT)
    handle.signal(jobs.count, 1)
    expect_status(page, "Completed")
    expect(page.get_by_text("The server is not answering")).to_be_hidden()


@pytest.mark.parametrize(("status", "title"), [(403, "Not allowed"), (503, "is unavailable")])
def test_a_refusal_does_not_look_like_an_outage(page, status, title):
    page.route("**/ListLimits", lambda route: route.fulfill(status=status, body="from a proxy"))
    visit(page, "/limits")
    expect(page.get_by_role("alert").get_by_role("heading")).to_contain_text(title)
