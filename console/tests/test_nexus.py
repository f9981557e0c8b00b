from playwright.sync_api import expect

from console.tests.support import HOSTILE, call, expect_no_markup, press, submit, visit


def test_an_endpoint_is_made_and_a_call_to_it_links_to_its_handler(page):
    visit(page, "/endpoints")
    press(page, "Create an endpoint")
    submit(page, Name="billing", Task_queue="wrong", Description=HOSTILE)
    press(page, "Edit")
    submit(page, Task_queue="cards")
    row = page.get_by_role("row").filter(has_text="Queue cards in default")
    expect(row).to_contain_text(HOSTILE)
    expect_no_markup(page)

    def start(id):
        named = {"workflowId": id, "workflowType": {"name": id}, "taskQueue": {"name": id}}
        return call(page, "temporal/StartWorkflowExecution", requestEagerExecution=True, **named)

    asked = {"endpoint": "billing", "service": "cards", "operation": "charge", "input": [41, 42]}
    command = {
        "commandType": "COMMAND_TYPE_SCHEDULE_NEXUS_OPERATION",
        "scheduleNexusOperationCommandAttributes": asked,
    }
    token = start("caller")["eagerWorkflowTask"]["taskToken"]
    call(page, "temporal/RespondWorkflowTaskCompleted", taskToken=token, commands=[command])
    task = call(page, "temporal/PollNexusTaskQueue", taskQueue={"name": "cards"})
    url = f"temporal:///namespaces/default/workflows/handler/{start('handler')['runId']}/history"
    link = {
        "url": f"{url}?referenceType=EventReference&eventType=WorkflowExecutionStarted",
        "type": "temporal.api.common.v1.Link.WorkflowEvent",
    }
    started = {"startOperation": {"asyncSuccess": {"operationToken": "t", "links": [link]}}}
    call(page, "temporal/RespondNexusTaskCompleted", taskToken=task["taskToken"], response=started)

    visit(page, "/workflow", id="caller")
    page.get_by_text("billing/cards/charge").click()
    expect(page.get_by_role("main")).to_contain_text("42")
    page.get_by_role("link", name="Open handler").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("handler")

    visit(page, "/endpoints")
    press(page, "Delete")
    submit(page)
    expect(page.get_by_text("No endpoints yet")).to_be_visible()
