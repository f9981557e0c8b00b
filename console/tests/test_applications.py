import pytest
from playwright.sync_api import expect

import perdure
from console.tests import jobs
from console.tests.support import (
    HOSTILE,
    card,
    expect_no_markup,
    expect_status,
    press,
    submit,
    visit,
)


def test_a_large_map_is_one_row_and_streams_are_live(page, client):
    handle = client.start(jobs.grade_all, 3000)
    visit(page, "/workflow", id=handle.id)
    expect(card(page, "Maps")).to_contain_text("2,999 of 3,000 done, 1 failed")
    expect(card(page, "Input")).to_contain_text('"count": 3000')
    expect(page.locator(".lane").filter(has_text="grade")).to_have_count(1)
    handle.signal(jobs.go_on)
    expect(card(page, "Stream words")).to_contain_text("so far so good")
    expect(card(page, "Result")).to_contain_text("null")

    card(page, "Maps").get_by_role("link", name="[7]").click()
    expect(card(page, "Outcome")).to_contain_text("illegible")
    expect(card(page, "Logs")).to_contain_text("cannot read")
    expect(card(page, "Stream words")).not_to_contain_text("so far")


def test_a_failed_activity_shows_its_logs_and_its_handler_and_is_resumed(page, client):
    handle = client.start(jobs.grade, 7, HOSTILE)
    with pytest.raises(perdure.Failed):
        handle.result()
    visit(page, "/activity", id=handle.id)
    expect(card(page, "Logs")).to_contain_text(f"attempt 1] cannot read {HOSTILE}")
    expect(page.get_by_role("link", name="page_someone")).to_be_visible()
    press(page, "Resume")
    submit(page)
    expect(card(page, "Stream words")).to_contain_text(f"grade, attempt 2\n{HOSTILE}")
    expect_status(page, "Failed")
    expect_no_markup(page)


def test_the_overview_shows_what_takes_the_space(page):
    visit(page, "/")
    expect(card(page, "Database")).to_contain_text("over all namespaces")
    expect(card(page, "Database")).to_contain_text("Streams")


def test_an_agents_run_is_a_conversation_with_buttons_for_approvals(page, client):
    handle = client.start(jobs.support_chat, HOSTILE)
    visit(page, "/workflow", id=handle.id)
    said = card(page, "Conversation")
    expect(said).to_contain_text(f"To support{HOSTILE}")
    expect(said).to_contain_text("mock · 1,200 tokens in, 34 out · 1.5")
    expect(said).to_contain_text("AnsweringSo far")
    press(page, "Approve")
    submit(page)
    expect(said).to_contain_text("Approved refund")
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "Deny")
    submit(page, Reason="too late")
    assert handle.result() == [[True, ""], [False, "too late"]]
    expect(said.get_by_role("button")).to_have_count(0)
    expect_no_markup(page)
