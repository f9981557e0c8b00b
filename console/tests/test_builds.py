import asyncio
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

import perdure
from console.tests import jobs
from console.tests.support import card, choose, expect_status, press, submit, visit
from tests.sdk.worker.test_builds import ORDER, program


@contextmanager
def working(client, build, first):
    """On a thread, since Playwright has this one's event loop."""
    is_up, is_done = threading.Event(), threading.Event()

    async def work():
        async with perdure.Worker(client._async, program(build, first), build=build):
            is_up.set()
            await asyncio.to_thread(is_done.wait)

    (thread := threading.Thread(target=asyncio.run, args=[work()])).start()
    try:
        assert is_up.wait(30)
        yield
    finally:
        is_done.set()
        thread.join()


def row(page, text):
    return page.get_by_role("row").filter(has=page.get_by_text(text, exact=True)).first


def test_a_deploy_is_followed_ramped_and_rolled_back(page, client):
    with working(client, "blue", "charge"):
        handle = client.start(ORDER.options(id="held-1"))
        next(now for now in handle.watch() if now.history_length >= 10)
        with working(client, "green", "check"):
            visit(page, "/workers")
            expect(row(page, "green")).to_contain_text("purchase, charge, check")
            visit(page, "/builds")
            expect(card(page, "Runs on blue")).to_contain_text("green cannot replay it")
            expect(card(page, "Runs on blue")).to_contain_text("test_builds.py:")

            row(page, "blue").get_by_role("button", name="Roll back").click()
            submit(page)
            expect(row(page, "blue")).to_contain_text("Current, promoted")
            row(page, "green").get_by_role("button", name="Ramp").click()
            submit(page, Percent="25")
            expect(row(page, "green")).to_contain_text("Ramping at 25%")
            press(page, "Prefer the newest")
            submit(page)
            expect(row(page, "blue")).to_contain_text("Needed")
    handle.terminate()


def test_a_workflow_is_paused_and_unpaused(page, client):
    handle = client.start(jobs.buggy)
    visit(page, "/workflow", id=handle.id)
    choose(page, "Pause")
    submit(page, Reason="until it is mended")
    expect_status(page, "Paused")
    assert handle.describe().status is perdure.Status.PAUSED
    press(page, "Unpause")
    submit(page)
    expect_status(page, "Blocked")
    handle.terminate()
