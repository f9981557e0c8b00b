import pytest
from playwright.sync_api import expect

from console.tests.support import (
    HOSTILE,
    call,
    card,
    expect_no_markup,
    expect_status,
    press,
    submit,
    visit,
)

AS_ACTIVITY = {"memo": {"fields": {"perdure.activity": {"startToCloseTimeout": "9s"}}}}
IN_WORDS = {
    "* * * * *": "Every minute (UTC)",
    "*/15 * * * *": "Every 15 minutes (UTC)",
    "*/15 9-17 * * MON-FRI": "Every 15 minutes of hour 9\N{EN DASH}17 on Mon\N{EN DASH}Fri (UTC)",
    "5 * * * *": "At minute 5 of every hour (UTC)",
    "CRON_TZ=Asia/Tokyo 30 6,18 1 JAN,JUL *": "At 06:30, 18:30 on day 1 in Jan, Jul (Asia/Tokyo)",
    "@monthly": "At 00:00 on day 1 of each month (UTC)",
    "*/10 * * * * * *": "Every 10 seconds (UTC)",
    "@every 90m/5m": "Every 1h 30m, offset by 5m",
}


def create(page, id, type, cron, paused=False, **more):
    start = {"workflowId": id, "workflowType": {"name": type}, "taskQueue": {"name": "default"}}
    schedule = {
        "spec": {"cronString": [cron]},
        "action": {"startWorkflow": start | {"input": ["lamp"]} | more},
        "state": {"paused": paused},
    }
    call(page, "temporal/CreateSchedule", scheduleId=id, schedule=schedule)


@pytest.mark.parametrize(("type", "more"), [("ship", {}), ("echo", AS_ACTIVITY)])
def test_a_schedule_is_paused_triggered_followed_and_deleted(page, type, more):
    id = f"{type} {HOSTILE}"
    create(page, id, type, "0 12 29 2 *", **more)
    visit(page, "/schedules")
    page.get_by_role("link", name=id).click()
    times = card(page, "Next times")
    expect(times.locator("dt")).to_contain_text(["Feb 29", "Feb 29"])

    press(page, "Pause")
    submit(page, Reason=HOSTILE)
    expect(page.locator(".notice")).to_have_text(f"Paused{HOSTILE}")
    expect(times).to_contain_text("None while it is paused")
    expect_no_markup(page)
    press(page, "Unpause")
    expect_status(page, "Active")

    press(page, "Trigger")
    submit(page)
    expect(card(page, "Recent runs").locator(".badge")).to_have_text(["Completed"])
    page.get_by_role("link", name="All runs").click()
    expect(page.get_by_label("Paging")).to_contain_text("1 of 1")
    page.go_back()
    card(page, "Recent runs").get_by_role("link", name=id).click()
    expect(card(page, "Result")).to_contain_text("lamp")
    page.go_back()

    press(page, "Delete")
    submit(page)
    page.wait_for_url("**/schedules")
    assert id not in [
        each["scheduleId"] for each in call(page, "temporal/ListSchedules").get("schedules", [])
    ]


def test_times_are_put_in_words(page):
    for n, cron in enumerate(IN_WORDS):
        create(page, f"worded-{n}", "ship", cron, paused=True)
    visit(page, "/schedules")
    rows = page.get_by_role("row").filter(has_text="worded-")
    expect(rows.locator("td:nth-child(4)")).to_have_text(list(IN_WORDS.values()))
