"""Serves the viewer on loopback. Each request reads the book anew, because its run may still be going."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from trialbook.book import search
from trialbook.book.database import reading
from trialbook.book.reading import read_header
from trialbook.records.errors import TrialbookError
from trialbook.reporting.render.html import render
from trialbook.reporting.translation import _, current_language, using_language
from trialbook.viewer import pages

# Any web site can point its own name at 127.0.0.1 and then read the book, so the Host header is checked.
# Any port is accepted, because a tunnel may end on another one.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

_log = logging.getLogger("trialbook.viewer")


@asynccontextmanager
async def serving(book: Path, port: int = 0) -> AsyncIterator[str]:
    """Yields the address. Port 0 takes any free port. The pages are in the current language."""
    language = current_language()
    read_header(book)

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            return _reply("This viewer answers only as 127.0.0.1 or localhost.", "text/plain", 403)
        if request.method not in ("GET", "HEAD"):
            refusal = _reply("This viewer only reads.", "text/plain", 405)
            refusal.headers["Allow"] = "GET, HEAD"
            return refusal
        with using_language(language):
            return await asyncio.to_thread(_answer, book, request)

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


def _answer(book: Path, request: web.BaseRequest) -> web.Response:
    try:
        with reading(book) as db:
            match request.path:
                case "/":
                    return _reply(pages.list_page(db, request.query))
                case "/trials":
                    return _reply(pages.trials_page(db, request.query.getall("id", [])))
                case "/finished":
                    return _reply(str(search.finished(db)), "application/json")
                case "/viewer.js":
                    return _reply(render("viewer.js"), "text/javascript")
            raise pages.NoSuchPage(_("There is no such page."))
    except pages.NoSuchPage as error:
        return _reply(pages.error_page(str(error)), status=404)
    except TrialbookError as error:
        return _reply(pages.error_page(str(error)), status=500)


def _reply(text: str, kind: str = "text/html", status: int = 200) -> web.Response:
    return web.Response(text=text, content_type=kind, status=status, headers=_HEADERS)
