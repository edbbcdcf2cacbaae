"""Hooks into the HTTP libraries on which models' clients are built.

Each hook sits below a library's retries and its users' own wrappers, so these work as they do in production.
"""

import functools
import http.client
import importlib
import importlib.util
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from trialbook.isolation.patches import Patches


@dataclass(frozen=True, slots=True)
class Redirect:
    """Where a request goes instead. This is a loopback address, so no proxy is used."""

    url: str
    token: str

    def headers(self, given: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        dropped = ("host", "authorization", "proxy-authorization")
        kept = [(name, value) for name, value in given if name.lower() not in dropped]
        return [("Host", self.url.split("/")[2]), ("Authorization", f"Bearer {self.token}"), *kept]


class NotSent(Exception):
    """The request must not be sent. Its library raises this as a failed connection."""


#: Gets a request's method, URL and headers' values. Returns None to leave it alone, or raises `NotSent`.
Decide = Callable[[str, str, Iterable[object]], Redirect | None]


def hook_libraries(patches: Patches, decide: Decide) -> None:
    """Imports each library that is installed, because an agent may import it only once it runs."""
    hooks = {
        "httpx": _hook_httpx,
        "httpx2": _hook_httpx,
        "requests": _hook_requests,
        "aiohttp": _hook_aiohttp,
    }
    for name, hook in hooks.items():
        if importlib.util.find_spec(name):
            hook(patches, decide, importlib.import_module(name))
    _hook_urllib(patches, decide)


def _raising(error: Callable[[str], Exception], decide: Decide) -> Decide:
    def deciding(method: str, url: str, headers: Iterable[object]) -> Redirect | None:
        try:
            return decide(method, url, headers)
        except NotSent as refusal:
            raise error(f"trialbook: {refusal}") from None

    return deciding


def _hook_httpx(patches: Patches, decide: Decide, httpx: Any) -> None:
    decide = _raising(httpx.ConnectError, decide)
    # Each call gets a connection of its own, which ends with it. A pool would belong to one event loop, and
    # an agent's plain function may run a new loop in every trial.
    options = {
        "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # Loading certificates would be slow, and unused.
        "limits": httpx.Limits(max_keepalive_connections=0),
    }

    def handle(direct: Any, real: Callable[..., Any], transport: Any, request: Any) -> Any:
        if to := decide(request.method, str(request.url), request.headers.values()):
            headers = to.headers(request.headers.multi_items())
            transport = direct(**options)
            request = httpx.Request(
                request.method, to.url, headers=headers, stream=request.stream, extensions=request.extensions
            )
        return real(transport, request)

    for kind, name in (
        (httpx.HTTPTransport, "handle_request"),
        (httpx.AsyncHTTPTransport, "handle_async_request"),
    ):
        patches.wrap(kind, name, functools.partial(handle, kind))


def _hook_requests(patches: Patches, decide: Decide, requests: Any) -> None:
    decide = _raising(requests.ConnectionError, decide)

    def send(real: Callable[..., Any], adapter: Any, request: Any, *args: Any, **named: Any) -> Any:
        if to := decide(request.method, request.url, request.headers.values()):
            request = request.copy()
            request.url = to.url
            request.headers = requests.structures.CaseInsensitiveDict(to.headers(request.headers.items()))
            # The proxies are the fifth of these arguments.
            args, named = args[:4], {**named, "proxies": {}}
        return real(adapter, request, *args, **named)

    patches.wrap(requests.adapters.HTTPAdapter, "send", send)


def _hook_aiohttp(patches: Patches, decide: Decide, aiohttp: Any) -> None:
    decide = _raising(aiohttp.ClientConnectionError, decide)

    def make(real: Callable[..., None], request: Any, method: str, url: Any, **named: Any) -> None:
        headers = named.get("headers") or {}
        if to := decide(method.upper(), str(url), headers.values()):
            url = type(url)(to.url, encoded=True)
            named |= {"headers": to.headers(headers.items()), "auth": None, "proxy": None}
        real(request, method, url, **named)

    patches.wrap(aiohttp.ClientRequest, "__init__", make)


def _hook_urllib(patches: Patches, decide: Decide) -> None:
    decide = _raising(urllib.error.URLError, decide)

    def do_open(real: Callable[..., Any], handler: Any, connection: Any, req: Any, **named: Any) -> Any:
        headers = dict(req.header_items())
        if to := decide(req.get_method(), req.full_url, headers.values()):
            headers = dict(to.headers(headers.items()))
            direct = urllib.request.Request(to.url, req.data, headers, method=req.get_method())
            direct.timeout = req.timeout
            return real(handler, http.client.HTTPConnection, direct)
        return real(handler, connection, req, **named)

    patches.wrap(urllib.request.AbstractHTTPHandler, "do_open", do_open)
