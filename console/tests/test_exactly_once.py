"""What is typed or stored is what runs, and it runs once."""

from playwright.sync_api import expect

from console.tests import jobs
from console.tests.support import call, card, choose, expect_status, press, submit, visit


def test_run_again_keeps_the_stored_input_and_options(page, client):
    client.run(jobs.weigh.options(id="again", heartbeat=17), (100.0, b"raw"))
    visit(page, "/activity", id="again")
    expect(card(page, "Input")).to_contain_text("100.0")
    press(page, "Run again")
    submit(page, Id="again-2")
    expect(page.locator(".subtitle")).to_have_text("again-2")
    expect(card(page, "Timeouts")).to_contain_text("Heartbeat17s")
    assert client.handle("again-2").result() == "(100.0, b'raw')"


def test_start_takes_the_declared_options(page, client):
    client.run(jobs.weigh, 1)
    visit(page, "/activities")
    press(page, "Start activity")
    submit(page, Type="weigh", Input="100.0")
    expect(card(page, "Result")).to_contain_text('"100.0"')
    expect(card(page, "Timeouts")).to_contain_text("Start to close42s")


def test_options_and_results_that_do_not_fit_are_named(page, client):
    client.run(jobs.echo, 1)
    client.start(jobs.convert.options(id="unfit", delay=3600), "nowhere")
    visit(page, "/activity", id="unfit")
    choose(page, "Edit options")
    expect(submit(page, Backoff="1,5")).to_contain_text("Leave out the comma")
    dialog = submit(page, Backoff="1.5", Schedule_to_close="5m")
    expect(dialog).to_contain_text("Start to close is 5m.")
    page.keyboard.press("Escape")
    choose(page, "Complete by hand")
    expect(submit(page, Result='"many"').get_by_role("alert")).to_contain_text("convert")
    submit(page, Result="7")
    expect_status(page, "Completed")


def test_a_double_click_and_a_lost_reply_act_once(page, client):
    visit(page, "/activities")
    press(page, "Start activity")
    page.get_by_role("dialog").get_by_label("Type").fill("clicked_twice")
    page.get_by_role("dialog").locator("footer button").last.dblclick()
    expect(page.get_by_role("heading", level=1)).to_have_text("clicked_twice")
    assert client.count("ActivityType = 'clicked_twice'") == 1

    handle = client.start(jobs.order, "vase")
    visit(page, "/workflow", id=handle.id)
    page.route("**/SignalWorkflow*", lambda route: route.fetch() and route.abort(), times=1)
    press(page, "Signal")
    expect(submit(page, Signal_name="spare")).to_contain_text("This may have been done")
    submit(page)
    expect(page.get_by_text("Signal sent")).to_be_visible()
    events = call(page, "temporal/GetWorkflowExecutionHistory", execution={"workflowId": handle.id})
    assert str(events).count("EXECUTION_SIGNALED") == 1
