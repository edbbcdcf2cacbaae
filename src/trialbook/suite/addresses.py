"""URLs, headers and variables as a suite writes them, with no key among them."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field

from trialbook.records.secrets import names_a_secret
from trialbook.suite.values import Text

_USE_KEY_ENV = "a key must not stand in a suite. Put it in an environment variable, and name that in key_env."


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.password or any(names_a_secret(name) for name, _ in parse_qsl(parts.query)):
        raise ValueError(_USE_KEY_ENV)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"'{text}' is not a URL. Write it like http://127.0.0.1:8000/v1")
    return text


def _variable(text: str) -> str:
    # The value is not repeated, because it is likely the key itself.
    if not re.fullmatch(r"[A-Za-z_]\w*", text):
        raise ValueError("this is the name of an environment variable, such as AGENT_KEY, and not the key.")
    return text


def _without_keys(values: dict[str, str]) -> dict[str, str]:
    if secret := next(filter(names_a_secret, values), None):
        raise ValueError(f"'{secret}': {_USE_KEY_ENV}")
    return values


def _header(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a header cannot hold a line break or a control character. Remove it.")
    return text


Variable = Annotated[str, AfterValidator(_variable)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Url = Annotated[str, AfterValidator(_url)]
Headers = Annotated[dict[HeaderName, Annotated[Text, AfterValidator(_header)]], AfterValidator(_without_keys)]
Environment = Annotated[dict[Variable, Text], AfterValidator(_without_keys)]
