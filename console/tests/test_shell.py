import subprocess
import sys

from playwright.sync_api import expect

from console.tests import jobs
from console.tests.support import expect_status, press
from tests.serving import ServerProcess


def test_the_keyboard_reaches_pages_rows_and_ids(page, client):
    client.run(jobs.echo.options(id="by-keys"), 1)
    page.goto("/")
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("Overview")
    page.keyboard.type("ga")
    expect(heading).to_have_text("Activities")
    page.keyboard.type("/by-keys\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Escape")
    page.keyboard.type("j\n")
    expect_status(page, "Completed")
    page.keyboard.type("gwf")
    page.get_by_role("dialog").get_by_role("textbox").press_sequentially("by-keys\n")
    expect(heading).to_have_text("echo")


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    page.emulate_media(color_scheme="dark")
    page.goto("/namespaces/default")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 15, 19)")
    press(page, "Light theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")


def test_a_server_with_keys_that_is_empty_and_goes_away(page, tmp_path):
    path = tmp_path / "perdure.db"
    create = [sys.executable, "-m", "perdure", "key", "create", "viewer", "--read-only"]
    key = subprocess.check_output([*create, "--db", path], text=True)
    with ServerProcess(path, http=True) as server:
        page.goto(server.http_url)
        page.get_by_label("API key").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_be_visible()
        page.get_by_label("API key").fill(key)
        press(page, "Sign in")
        expect(page.get_by_text("Nothing is stuck")).to_be_visible()
        expect(page.get_by_text(f"--db grpc://{server.address}")).to_be_visible()
        page.get_by_label("Pages").get_by_role("link", name="Workflows").click()
        expect(page.get_by_text("No workflows yet")).to_be_visible()
        expect(page.get_by_role("button", name="Start workflow")).to_have_count(0)

        server.kill()
        expect(page.get_by_text("The server is not answering")).to_be_visible()
        server.start()
        expect(page.get_by_text("The server is not answering")).to_be_hidden()
        press(page, "Sign out")
        expect(page.get_by_label("API key")).to_be_visible()
