from playwright.sync_api import expect

from console.tests import jobs
from console.tests.support import (
    HOSTILE,
    call,
    expect_no_markup,
    expect_status,
    press,
    submit,
    visit,
)


def cells(page, text):
    return page.get_by_role("row").filter(has_text=text).get_by_role("cell")


def test_an_operators_limit_holds_work_back_until_it_is_cleared(page, client):
    visit(page, "/limits")
    press(page, "Set a limit")
    alert = submit(page, Name="transcribe").get_by_role("alert")
    expect(alert).to_have_text("Give at least one of the numbers.")
    submit(page, Most_at_once="1.5")
    expect(page.get_by_label("Most at once")).to_have_accessible_description(
        "Give a whole number, such as 3."
    )
    submit(page, Most_at_once="0", Most_starts="50", In_any="1m")
    row = cells(page, "transcribe")
    expect(row.nth(1)).to_have_text("0 at once, 50 in 1m")

    handle = client.start(jobs.transcribe)
    visit(page, "/activity", id=handle.id)
    expect_status(page, "Limited")
    page.get_by_role("link", name="Open limits").click()
    expect(row.nth(4)).to_have_text("1")

    row.get_by_role("button", name="Clear").click()
    submit(page)
    expect(row).to_have_count(0)
    assert handle.result() is None


def test_the_codes_limit_shows_its_keys_and_returns_after_an_edit(page):
    asked = [{"name": "model", "rule": [0, 9, 90_500_000], "key": HOSTILE}]
    call(
        page,
        "temporal/StartActivityExecution",
        activityId="keyed",
        activityType={"name": "echo"},
        taskQueue={"name": "nobody"},
        startToCloseTimeout="9s",
        header={"fields": {"perdure-limits": asked}},
    )
    visit(page, "/limits")
    row = cells(page, "model")
    expect(cells(page, HOSTILE)).to_have_text([HOSTILE, "0", "1", ""])
    expect_no_markup(page)

    row.get_by_role("button", name="Edit").click()
    submit(page, Most_starts="20")
    expect(row).to_contain_text(["0 at once, 20 in 1m 30.5s for each key", "Operator"])
    assert call(page, "perdure/ListLimits")["entries"][0]["perSeconds"] == 90.5

    row.get_by_role("button", name="Clear").click()
    submit(page)
    expect(row).to_contain_text(["0 at once, 9 in 1m 30.5s for each key", "Code"])
