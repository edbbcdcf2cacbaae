"""Turns any Python value into one that JSON can hold."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

_DEEPEST = 50
#: Python refuses to write or read an integer of more than 4,300 digits.
_LONGEST_INT_BITS = 14_000


def plain(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """A copy made of JSON's types, so later changes to the value leave it alone."""
    if value is None or type(value) in (str, bool):
        return value
    if type(value) is int:
        return value if value.bit_length() <= _LONGEST_INT_BITS else str(Decimal(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in _within or len(_within) > _DEEPEST:
        return "..."
    within = (*_within, id(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item, within) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, within) for item in value]
    return _plain_object(value, within)


def _plain_object(value: Any, within: tuple[int, ...]) -> Any:
    if isinstance(value, type):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name), within) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    for method in ("model_dump", "tolist"):  # pydantic and numpy
        if callable(getattr(value, method, None)):
            return plain(getattr(value, method)(), within)
    return str(value)


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def structured(value: Any) -> Any:
    """Writes pydantic objects, dataclasses, enums and dates as JSON does, so that equal values look alike.

    A set is sorted, because its order differs between processes. An unknown object is left as it is.
    """
    if isinstance(value, Enum):
        return structured(value.value)
    if value is None or isinstance(value, str | int | float | type):
        return value
    if isinstance(value, Mapping):
        return {structured(key): structured(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [structured(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(structured, value), key=as_text)
    if dataclasses.is_dataclass(value):
        return {field.name: structured(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if callable(getattr(value, "model_dump", None)):
        return structured(value.model_dump())
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return value if isinstance(value, bytes | Iterator) else to_jsonable_python(value)
    except PydanticSerializationError:
        return value
