from playwright.sync_api import expect

from tests.serving import ServerProcess


def test_the_console_works_under_a_path_prefix(page, tmp_path):
    with ServerProcess(tmp_path / "perdure.db", "--path-prefix", "/jobs", http=True) as server:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{server.http_url}/jobs")
        page.get_by_label("Pages").get_by_role("link", name="Flows", exact=True).click()
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Flows")
        assert page.url == f"{server.http_url}/jobs/namespaces/default/flows"
        assert all(url.startswith(f"{server.http_url}/jobs") for url in asked)
