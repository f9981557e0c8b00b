from urllib.parse import urlencode

from playwright.sync_api import expect

HOSTILE = """<img src=x onerror=alert(1)><script>alert(2)</script>'"\\ %25 ../?#&id=x"""


def call(page, method, **body):
    reply = page.request.post(f"/api/v1/{method}", data={"namespace": "default"} | body)
    assert reply.ok, reply.text()
    return reply.json()


def expect_no_markup(page):
    expect(page.locator("main img, main script")).to_have_count(0)


def visit(page, path, **query):
    page.goto(f"/namespaces/default{path}?{urlencode(query)}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, name, menu="More"):
    press(page, menu)
    page.get_by_role("menuitem", name=name, exact=True).click()


def submit(page, **fields):
    """Fills in the open dialog, whose labels are given with _ for a space."""
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label.replace("_", " "), exact=True).fill(text)
    dialog.locator("footer button").last.click()
    return dialog


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def expect_status(page, status):
    expect(page.locator(".page-head .badge")).to_have_text(status)
