"""Which requests the gateway passes on. Anything else would spend the real key unmetered."""

import re
from dataclasses import dataclass

from trialbook.suite.endpoints import Vendor

_NAME = r"(?:(?!\.\.)[\w.:@/-])+"
_METERED = {
    "openai": re.compile(
        r"(?:/v1)?(?P<path>/(?:chat/completions|completions|responses(?:/compact)?|embeddings))"
    ),
    "anthropic": re.compile(r"(?P<path>/v1/messages)"),
    "gemini": re.compile(
        rf"(?P<path>/v1\w*/models/(?P<model>{_NAME}):(?:generateContent|streamGenerateContent))"
    ),
}
_FREE = {
    "openai": re.compile(rf"GET (?:/v1)?(/models(?:/{_NAME})?)|POST (?:/v1)?(/responses/input_tokens)"),
    "anthropic": re.compile(rf"GET (/v1/models(?:/{_NAME})?)|POST (/v1/messages/count_tokens)"),
    "gemini": re.compile(rf"GET (/v1\w*/models(?:/{_NAME})?)|POST (/v1\w*/models/{_NAME}:countTokens)"),
}


@dataclass(frozen=True, slots=True)
class Route:
    #: To add to the endpoint's URL.
    path: str
    metered: bool
    #: Where the path names it, and not the body.
    model: str | None = None


def route_of(vendor: Vendor, method: str, path: str) -> Route | None:
    if method == "POST" and (found := _METERED[vendor].fullmatch(path)):
        return Route(found["path"], True, found.groupdict().get("model"))
    if found := _FREE[vendor].fullmatch(f"{method} {path}"):
        return Route(found[1] or found[2], False)
    return None
