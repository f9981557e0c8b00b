"""examples/chat in a browser, with its process killed in mid-answer."""

import os
import signal
import sys
from pathlib import Path

from playwright.sync_api import expect

from benchmarks.processes import HOST, free_port, serving
from console.tests.support import HOSTILE
from tests.contrib.provider import KEY, Provider, Say

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat"


def test_it_survives_a_kill_in_mid_answer(browser, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLE, "--port", port, "app:app"]
    command += ["--timeout-graceful-shutdown", "0"]
    with Provider() as provider, browser.new_page() as page:
        provider.script = [
            Say(calls=[("refund", {"order": 7})]),
            Say("Broken answer", trouble="held"),
            Say(f"Refunded {HOSTILE}"),
        ]
        variables = {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": KEY,
            "PERDURE_URL": "chat.db",
        }
        with serving(command, port, env=variables, cwd=tmp_path) as pid:
            page.goto(f"http://{HOST}:{port}")
            page.get_by_label("Message").fill("Refund order 7")
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Yes").click()
            expect(page.locator("#answering")).to_have_text("Broken ")
            os.kill(pid, signal.SIGKILL)
        with serving(command, port, env=variables, cwd=tmp_path):
            expect(page.locator(".model").last).to_have_text(f"Refunded {HOSTILE}", timeout=30_000)
            expect(page.locator("body")).not_to_contain_text("Broken")
            expect(page.locator(".tool")).to_have_text(["order 7 has been refunded"])
            page.close()

    assert len(provider.requests) == 3
    assert not any(
        KEY.encode() in file.read_bytes() for file in tmp_path.glob("chat.db*") if file.is_file()
    )
    assert len((EXAMPLE / "app.py").read_text().splitlines()) < 80
