"""The built console in Chromium, against a real server and a real worker."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import perdure
from tests.databases import PostgresSchema
from tests.serving import ServerProcess

# Without these, Chromium makes connections of its own.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=30_000)


def pytest_configure(config):
    config.addinivalue_line("markers", "browser(**options): of the page's browser context")


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "Chromium is not on PATH. Run: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory):
    file = tmp_path_factory.mktemp("console") / "perdure.db"
    url = file if request.param == "sqlite" else PostgresSchema().url
    with ServerProcess(url, http=True) as server:
        command = [
            "worker",
            "console.tests.jobs",
            "--db",
            f"grpc://{server.address}",
            "--keep-logs",
            "info",
        ]
        worker = subprocess.Popen(
            [sys.executable, "-m", "perdure", *command], cwd=Path(__file__).parents[2]
        )
        yield server
        worker.kill()
        worker.wait()


@pytest.fixture(scope="session")
def client(server):
    with perdure.connect_sync(f"grpc://{server.address}") as client:
        yield client


@pytest.fixture
def page(browser, server, request):
    """A test fails if the page throws, breaks its security policy or asks another host."""
    options = {"base_url": server.http_url, "locale": "en-US", "timezone_id": "UTC"}
    marker = request.node.get_closest_marker("browser")
    context = browser.new_context(**options | (marker.kwargs if marker else {}))
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []
