"""One endpoint with one key, as all of a run's callers share it."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from trialbook.models.limiter import Limiter
from trialbook.models.prices import Prices
from trialbook.records.errors import TrialbookError
from trialbook.suite.endpoints import EndpointSpec

if TYPE_CHECKING:
    import aiohttp

_VENDORS_KEYS = {
    "api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}
_KEY_HEADERS = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
# Shorter than servers keep an idle connection, or reusing a closed one would count as their fault.
_KEEP_ALIVE_SECONDS = 1.0


def key_in(variable: str, needed_by: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        # A key pasted here by mistake must not be printed back.
        shown = variable if variable.isupper() or len(variable) < 20 else f"{variable[:4]}..."
        raise TrialbookError(f"{needed_by} needs a key in {shown}. Set it: export {shown}=...")
    if not key.isprintable():
        raise TrialbookError(
            f"the key in {variable} holds a line break or a control character. Set it again."
        )
    return key


def new_session(**options: Any) -> "aiohttp.ClientSession":
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
        timeout=aiohttp.ClientTimeout(total=None),
        # Cookies would let one trial's session leak into the next.
        cookie_jar=aiohttp.DummyCookieJar(),
        **options,
    )


class Upstream:
    def __init__(self, spec: EndpointSpec, limiter: Limiter, prices: Prices) -> None:
        parts = urlsplit(spec.url)
        self.vendor = spec.vendor
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.url = self.origin + parts.path.rstrip("/")
        if self.vendor != "openai":  # Their clients add the version, and users often do too.
            self.url = self.url.removesuffix("/v1").removesuffix("/v1beta")
        self.limiter = limiter
        self.prices = prices
        self.key_env = spec.key_env or _VENDORS_KEYS.get(parts.hostname or "")
        self.key = key_in(self.key_env, self.origin) if self.key_env else None
        self.headers = {name.lower(): value for name, value in spec.headers.items()}
        if self.key:
            header = _KEY_HEADERS.get(self.vendor)
            self.headers[header or "authorization"] = self.key if header else f"Bearer {self.key}"
        self._query = parts.query
        self._session: aiohttp.ClientSession | None = None

    def url_of(self, path: str, query: str = "") -> str:
        joined = "&".join(filter(None, (self._query, query)))
        return f"{self.url}{path}?{joined}" if joined else f"{self.url}{path}"

    @property
    def session(self) -> "aiohttp.ClientSession":
        if self._session is None:
            self._session = new_session()
        return self._session

    def denial(self, status: int, body: bytes) -> str | None:
        """Why no later call can work either, if the reply says so."""
        if status == 402 or (status == 429 and b"insufficient_quota" in body):
            return f"{self.origin} answered HTTP {status}: the account's quota or credit is spent. Add to it."
        if status not in (401, 403):
            return None
        fix = (
            f"Check the key in {self.key_env}."
            if self.key
            else "No key was sent: name its variable in key_env."
        )
        return f"{self.origin} answered HTTP {status}. {fix}"

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None
