"""Paths into a JSON value: `order.items[0].name`, with or without a leading `$.`."""

import functools
import re
from typing import Annotated, Any

from pydantic import AfterValidator

MISSING: Any = object()

_PART = re.compile(r"""\[(-?\d+)\]|\["([^"]*)"\]|\['([^']*)'\]|\.([^.\[\]*?]+)""")


@functools.cache
def _parts(path: str) -> tuple[str, ...]:
    rest = path[1:] if path[:2] in ("$", "$.", "$[") else path if path.startswith("[") else f".{path}"
    found = list(_PART.finditer(rest))
    if "".join(part[0] for part in found) != rest:
        raise ValueError(f"'{path}' is not a path to one value. Write it like order.items[0].name")
    return tuple(part[part.lastindex or 0] for part in found)


def follow(path: str, value: Any) -> Any:
    """What the path leads to, or `MISSING`, which is not the same as null."""
    for part in _parts(path):
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif (
            isinstance(value, list) and re.fullmatch(r"-?\d+", part) and -len(value) <= int(part) < len(value)
        ):
            value = value[int(part)]
        else:
            return MISSING
    return value


def _checked(path: str) -> str:
    _parts(path)
    return path


JsonPath = Annotated[str, AfterValidator(_checked)]
