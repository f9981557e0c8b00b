"""The console's static files."""

import re
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from perdure.core.errors import InvalidArgument, NotFound, Unimplemented

FOLDER = Path(__file__).parent.parent / "console"
_ASSETS = "assets/"  # their names hold a hash of their content
_OWN_PATHS = ("api", "assets", "namespaces", "health", "live", "metrics")
_NOT_BUILT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<base href="/">
<meta name="color-scheme" content="light dark">
<title>Perdure</title>
<h1>The console is not built</h1>
<p>This copy of Perdure was installed from source without Node.js. All else works, including
<a href="api/v1/namespaces">the HTTP API</a>.</p>
<p>To get the console, install Node.js and npm, and then install Perdure again.
In a checkout, run <code>make console</code> and reload this page.</p>
</html>
"""


def checked_prefix(text: str) -> str:
    """With a slash before it and none after, or empty."""
    prefix = f"/{text.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)*", prefix):
        raise InvalidArgument(f"a path prefix is like /perdure or /tools/jobs, not {text!r:.100}")
    if prefix.partition("/")[2].partition("/")[0] in _OWN_PATHS:
        raise InvalidArgument(f"the server has its own pages at {prefix}; choose another prefix")
    return prefix


class Pages:
    def __init__(self, path_prefix: str) -> None:
        self._prefix = path_prefix
        self._files = StaticFiles(directory=FOLDER, check_dir=False)

    async def respond(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            raise Unimplemented("Method Not Allowed: the API is under /api/v1/")
        path = self._files.get_path(request.scope)
        response = await self._file(path, request)
        if path.startswith(_ASSETS):
            if response is None:
                raise NotFound("Not Found")
            response.headers["cache-control"] = "max-age=31536000, immutable"
            return response
        # Any other address is one of the console's pages, which it routes itself.
        response = response or HTMLResponse(self._index(request))
        response.headers.update({"cache-control": "no-cache", "vary": "accept"})
        return response

    def _index(self, request: Request) -> str:
        """The page finds its files and the API from its base. A relative one suits any proxy."""
        try:
            page = (FOLDER / "index.html").read_text("utf-8")
        except FileNotFoundError:
            page = _NOT_BUILT
        way_up = "./" + "../" * (request.scope["raw_path"].count(b"/") - 1)
        base = f"{self._prefix}/" if self._prefix else way_up
        return page.replace('<base href="/"', f'<base href="{base}"', 1)

    async def _file(self, path: str, request: Request) -> Response | None:
        try:
            return await self._files.get_response(path, request.scope)
        except HTTPException:
            return None
