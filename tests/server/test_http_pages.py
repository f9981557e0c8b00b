"""The console's files, and what a page from elsewhere can do to a loopback server."""

import httpx
import pytest

from perdure.runtime import Embedded
from perdure.server import CannotListen, Server
from perdure.server.http import pages
from tests.server.support import DEFAULT, START, ok


@pytest.fixture(autouse=True)
def console(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "FOLDER", tmp_path / "console")
    return tmp_path / "console"


def build(console):
    (console / "assets").mkdir(parents=True)
    (console / "index.html").write_text("the console")
    (console / "assets" / "app-1.js").write_text("code")


async def test_page_says_what_to_install_when_the_console_is_not_built(http):
    assert "install Node.js" in (await http.get("/")).text


async def test_any_page_address_gives_the_console_but_a_missing_asset_does_not(http, console):
    build(console)

    assert (await http.get("/namespaces/default/workflows")).json() == {}
    http.headers["accept"] = "text/html,*/*"
    for path in ("/", "/namespaces/default/activities/a.b", "/%00", "/" + "x" * 5000):
        assert (await http.get(path)).text == "the console"
    asset = await http.get("/assets/app-1.js")
    assert (asset.text, "immutable" in asset.headers["cache-control"]) == ("code", True)
    assert (await http.get("/assets/app-2.js")).status_code == 404


async def test_files_outside_the_console_are_not_served(http, console):
    build(console)

    for path in ("/%2e%2e/perdure.db", "/assets/..%2f..%2fperdure.db"):
        assert (await http.get(path)).text == "the console"


@pytest.mark.parametrize("path", ["/", "/health", DEFAULT, "/api/nothing"])
async def test_every_reply_has_a_strict_policy(http, path):
    headers = (await http.get(path)).headers

    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "site.example"},
        {"host": "localhost.site.example:8233"},
        {"origin": "https://site.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
    ids=str,
)
async def test_foreign_page_can_neither_read_nor_write(http, headers):
    read = await http.get(DEFAULT, headers=headers)
    write = await http.post(f"{DEFAULT}/activities/a", json=START, headers=headers)

    assert (read.status_code, write.status_code) == (403, 403)
    assert await ok(http.get(f"{DEFAULT}/activities")) == {}


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", None])
async def test_what_a_form_can_send_is_refused(http, kind):
    headers = {"content-type": kind} if kind else {}

    response = await http.post(f"{DEFAULT}/update", content=b"{}", headers=headers)

    assert "Content-Type: application/json" in response.json()["message"]


async def test_own_pages_and_links_to_the_console_are_let_in(http, server):
    await ok(
        http.get(DEFAULT, headers={"origin": server.http_url, "sec-fetch-site": "same-origin"})
    )
    await ok(http.get(DEFAULT, headers={"host": "[::1]:8233"}))

    assert (await http.get("/", headers={"sec-fetch-site": "cross-site"})).status_code == 200


async def test_proxys_name_can_be_allowed(db):
    server = Server(Embedded(db), port=0, http_port=0, allowed_hosts=["Jobs.example"])
    async with server, httpx.AsyncClient(base_url=server.http_url, trust_env=False) as http:
        for headers in ({"host": "jobs.example"}, {"origin": "https://jobs.example"}):
            assert (await http.get(DEFAULT, headers=headers)).status_code == 200


async def test_taken_port_names_its_option(server, tmp_path):
    with pytest.raises(CannotListen, match="--http-port"):
        async with Server(Embedded(str(tmp_path / "other.db")), port=0, http_port=server.http_port):
            pass
