"""Serves the viewer on loopback. A page is a function from a `Visit` to HTML, or to a value for JSON."""

import asyncio
import json
import logging
import re
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import web

from trialbook.records.errors import TrialbookError
from trialbook.reporting.translation import _, current_language, using_language
from trialbook.viewer.causes_page import causes_page
from trialbook.viewer.grid_page import grid_page
from trialbook.viewer.library import Library
from trialbook.viewer.list_page import finished, list_page
from trialbook.viewer.pages import NoSuchPage, Visit, error_page, state_of
from trialbook.viewer.trial_page import part, trial_page

#: A page gives text for HTML, a `web.Response` for another kind of file, and any other value for JSON.
Page = Callable[[Visit], Any]

#: By method and path.
ROUTES: dict[tuple[str, str], Page] = {
    ("GET", "/"): list_page,
    ("GET", "/trials"): trial_page,
    ("GET", "/part"): part,
    # A browser asks for this when it shows a plain text or an image.
    ("GET", "/favicon.ico"): lambda visit: web.Response(status=204),
    ("GET", "/grid"): grid_page,
    ("GET", "/causes"): causes_page,
    ("GET", "/state"): lambda visit: state_of(visit.library, visit.catalogue),
    ("GET", "/finished"): finished,
}

#: Each file of `static/` is served under its name.
_STATIC = {f"/{file.name}": file for file in Path(__file__).with_name("static").iterdir()}
_KINDS = {".js": "text/javascript", ".css": "text/css"}

# Any web site can point its own name at 127.0.0.1 and then read the trials, so the Host header is checked.
# Any port is accepted, because a tunnel may end on another one.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; "
    "connect-src 'self'; img-src 'self' data:; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

_log = logging.getLogger("trialbook.viewer")


@asynccontextmanager
async def serving(library: Library, port: int = 0) -> AsyncIterator[str]:
    """Yields the address. Port 0 takes any free port. The pages are in the current language."""
    language = current_language()

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            reply = web.Response(text="This viewer answers only as 127.0.0.1 or localhost.", status=403)
        elif (method := request.method.replace("HEAD", "GET")) == "GET" or (method, request.path) in ROUTES:
            body = await request.read()
            with using_language(language):
                reply = await asyncio.to_thread(_answer, library, method, request, body)
        else:
            reply = web.Response(text="This viewer only reads.", status=405, headers={"Allow": "GET, HEAD"})
        reply.headers.update(_HEADERS)
        return reply

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise TrialbookError(
            f"Cannot listen on port {port}: {error.strerror}. Give another --port, or leave it out."
        ) from None
    with listener:
        runner = web.ServerRunner(web.Server(handle, access_log=None, logger=_log), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            await runner.cleanup()


def _answer(library: Library, method: str, request: web.BaseRequest, body: bytes) -> web.Response:
    if file := _STATIC.get(request.path):
        return web.Response(text=file.read_text("utf-8"), content_type=_KINDS[file.suffix])
    catalogue = library.current(patient=request.path not in ("/state", "/finished"))
    visit = Visit(library, catalogue, request.path, request.query, request.headers, body)
    try:
        if (method, request.path) not in ROUTES:
            raise NoSuchPage(_("There is no such page."))
        made, status = ROUTES[method, request.path](visit), 200
    except (NoSuchPage, TrialbookError) as error:
        made, status = error_page(visit, str(error)), 404 if isinstance(error, NoSuchPage) else 500
    if isinstance(made, web.Response):
        return made
    if isinstance(made, str):
        return web.Response(text=made, content_type="text/html", status=status)
    return web.Response(text=json.dumps(made), content_type="application/json")
