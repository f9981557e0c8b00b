"""The console's static files."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from perdure.core.errors import NotFound, Unimplemented

FOLDER = Path(__file__).parent.parent / "console"
_ASSETS = "assets/"  # their names hold a hash of their content
_NOT_BUILT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<title>Perdure</title>
<h1>The console is not built</h1>
<p>This copy of Perdure was installed from source without Node.js. All else works, including
<a href="/api/v1/namespaces">the HTTP API</a>.</p>
<p>To get the console, install Node.js and npm, and then install Perdure again.
In a checkout, run <code>make console</code> and reload this page.</p>
</html>
"""


class Pages:
    def __init__(self) -> None:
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
        response = response or await self._file("index.html", request) or HTMLResponse(_NOT_BUILT)
        response.headers["cache-control"] = "no-cache"
        return response

    async def _file(self, path: str, request: Request) -> Response | None:
        try:
            return await self._files.get_response(path, request.scope)
        except HTTPException:
            return None
