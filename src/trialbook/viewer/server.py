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
from trialbook.records.text import encodable
from trialbook.reporting.translation import _, current_language, using_language
from trialbook.viewer.causes_page import causes_page
from trialbook.viewer.grid_page import grid_page
from trialbook.viewer.label_form import save_picked
from trialbook.viewer.labeller import Labeller
from trialbook.viewer.library import Library
from trialbook.viewer.list_page import finished, list_page
from trialbook.viewer.pages import NoSuchPage, Visit, error_page, state_of
from trialbook.viewer.sample_page import draw, sampled_page, sampled_part, samples_page, save_sampled
from trialbook.viewer.trial_page import part, trial_page

#: A page gives text for HTML, a `web.Response` for another kind of file, and any other value for JSON.
Page = Callable[[Visit], Any]

#: By path.
ROUTES: dict[str, Page] = {
    "/": list_page,
    "/trials": trial_page,
    "/part": part,
    # A browser asks for this when it shows a plain text or an image.
    "/favicon.ico": lambda visit: web.Response(status=204),
    "/grid": grid_page,
    "/causes": causes_page,
    "/state": lambda visit: state_of(visit.library, visit.catalogue),
    "/finished": finished,
    "/label": samples_page,
    "/label/trial": sampled_page,
    "/label/part": sampled_part,
}
#: What a POST does, under `--label` and with its token. Nothing else writes.
WRITES: dict[str, Callable[[Visit], None]] = {
    "/trials": save_picked,
    "/label": draw,
    "/label/trial": save_sampled,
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
async def serving(library: Library, port: int = 0, labeller: Labeller | None = None) -> AsyncIterator[str]:
    """Yields the address. Port 0 takes any free port. The pages are in the current language."""
    language = current_language()

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
            reply = web.Response(text="This viewer answers only as 127.0.0.1 or localhost.", status=403)
        elif request.method in ("GET", "HEAD"):
            with using_language(language):
                reply = await asyncio.to_thread(_answer, library, labeller, request)
        elif labeller and request.method == "POST" and request.path in WRITES:
            with using_language(language):
                reply = await asyncio.to_thread(_write, library, labeller, request, await request.read())
        else:
            reply = web.Response(text="This viewer only reads.", status=405, headers={"Allow": "GET, HEAD"})
        reply.headers.update(_HEADERS)
        if labeller:  # Or Back would show a form as it was before it was filled in.
            reply.headers["Cache-Control"] = "no-store"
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


def _write(library: Library, labeller: Labeller, request: web.BaseRequest, body: bytes) -> web.Response:
    if not labeller.admits(request.headers.get("X-Token", "")):
        text = _("This needs the token. Open the address that `trialbook view` printed, in another tab.")
        return web.Response(text=text, status=403)
    visit = Visit(library, library.catalogue, request.path, request.query, request.headers, body, labeller)
    try:
        with labeller.writing:
            WRITES[request.path](visit)
    except (NoSuchPage, TrialbookError) as error:
        return web.Response(text=encodable(str(error)), status=404 if isinstance(error, NoSuchPage) else 409)
    return web.Response(status=204)


def _answer(library: Library, labeller: Labeller | None, request: web.BaseRequest) -> web.Response:
    if file := _STATIC.get(request.path):
        return web.Response(text=file.read_text("utf-8"), content_type=_KINDS[file.suffix])
    # A sampled trial is read from its book. A look at the files would read all trials again after each label.
    if request.path.startswith("/label/"):
        catalogue = library.catalogue
    else:
        catalogue = library.current(patient=request.path not in ("/state", "/finished", "/label"))
    visit = Visit(library, catalogue, request.path, request.query, request.headers, labeller=labeller)
    try:
        if request.path not in ROUTES:
            raise NoSuchPage(_("There is no such page."))
        made, status = ROUTES[request.path](visit), 200
    except (NoSuchPage, TrialbookError) as error:
        made, status = error_page(visit, str(error)), 404 if isinstance(error, NoSuchPage) else 500
    if isinstance(made, web.Response):
        return made
    if isinstance(made, str):
        return web.Response(text=made, content_type="text/html", status=status)
    return web.Response(text=json.dumps(made), content_type="application/json")
