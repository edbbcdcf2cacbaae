"""Keeps a trial's state as JSON, so that a corrected check can be run on it later.

A state is kept only if it comes back exactly: with the same types, and with an object that it holds twice
still being one object. A value that JSON lacks is written as `{"$": KIND, "value": ...}`. A class is stored
by its name, and found again only among those already loaded, so a book never causes an import.
"""

import dataclasses
import json
import math
import os
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, cast
from uuid import UUID

from pydantic import BaseModel

from trialbook.records.secrets import Scrubber

#: The most characters of JSON that are kept of one trial's state.
MOST_CHARACTERS = 256 * 1024
_DEEPEST = 60
_KIND = "$"
_DEFAULT_FACTORIES = {each.__name__: each for each in (list, dict, set, int, float, str, bool)}


class StateLost(Exception):
    """The state cannot be written, or read back, exactly as it was."""


class _Kind(NamedTuple):
    name: str
    simplify: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]


def _pairs(mapping: dict[Any, Any]) -> list[list[Any]]:
    return [list(pair) for pair in mapping.items()]


def _iso(moment: datetime | time) -> str:
    """The text holds an offset from UTC, but no named time zone."""
    zone = moment.tzinfo
    is_offset = type(zone) is timezone and str(zone).startswith("UTC")
    if moment.fold or not (zone is None or is_offset):
        raise StateLost
    return moment.isoformat()


def _with_factory(mapping: defaultdict[Any, Any]) -> list[Any]:
    (name,) = (name for name, each in _DEFAULT_FACTORIES.items() if each is mapping.default_factory)
    return [name, dict(mapping)]


#: By exact type, because a subclass may hold more than its base.
_KINDS: dict[type, _Kind] = {
    float: _Kind("float", repr, float),
    bytes: _Kind("bytes", bytes.hex, bytes.fromhex),
    tuple: _Kind("tuple", list, tuple),
    set: _Kind("set", list, set),
    frozenset: _Kind("frozenset", list, frozenset),
    dict: _Kind("dict", _pairs, dict),
    OrderedDict: _Kind("OrderedDict", _pairs, OrderedDict),
    Counter: _Kind("Counter", dict, Counter),
    defaultdict: _Kind("defaultdict", _with_factory, lambda v: defaultdict(_DEFAULT_FACTORIES[v[0]], v[1])),
    deque: _Kind("deque", lambda queue: [list(queue), queue.maxlen], lambda v: deque(*v)),
    SimpleNamespace: _Kind("namespace", lambda space: dict(vars(space)), lambda v: SimpleNamespace(**v)),
    Decimal: _Kind("Decimal", str, Decimal),
    UUID: _Kind("UUID", str, UUID),
    date: _Kind("date", date.isoformat, date.fromisoformat),
    time: _Kind("time", _iso, time.fromisoformat),
    datetime: _Kind("datetime", _iso, datetime.fromisoformat),
    timedelta: _Kind("timedelta", lambda d: [d.days, d.seconds, d.microseconds], lambda v: timedelta(*v)),
}
#: Whether two of these are one object makes no difference to a check.
_UNCHANGEABLE = (float, bytes, tuple, frozenset, Decimal, UUID, date, time, timedelta, Enum)


def state_as_json(state: object, scrubber: Scrubber, work_folder: Path | None = None) -> str | None:
    """None if the state is too large, holds a key, names a file, or would not come back exactly."""
    try:
        text = json.dumps(_Encoder(scrubber, work_folder).encode(state), ensure_ascii=False)
    except Exception:  # The state is the user's, and a thread of theirs may even be changing it.
        return None
    return text if len(text) <= MOST_CHARACTERS and scrubber.text(text) == text else None


def state_from_json(text: str) -> Any:
    """Raises StateLost if one of the state's classes is not loaded, or has other fields than it had."""
    try:
        return _Decoder().decode(json.loads(text))
    except Exception as error:  # A book may come from anywhere.
        raise StateLost from error


class _Encoder:
    """Numbers each value that is no JSON scalar as it finishes it, and so does the decoder."""

    def __init__(self, scrubber: Scrubber, work_folder: Path | None) -> None:
        self._scrubber, self._folder = scrubber, work_folder and str(work_folder)
        self._room = MOST_CHARACTERS
        #: This also keeps the values alive, so that no id is used twice.
        self._finished: list[object] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        self._room -= 2 + (len(value) if kind in (str, bytes) else 0)
        if self._room < 0 or depth > _DEEPEST:
            raise StateLost
        if kind is str:
            return self._checked(value)
        if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._numbers:
            return {_KIND: "same", "value": self._numbers[id(value)]}
        encoded = self._compound(value, depth + 1)
        if not isinstance(value, _UNCHANGEABLE):
            self._numbers[id(value)] = len(self._finished)
        self._finished.append(value)
        return encoded

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list:
            return [self.encode(item, depth) for item in value]
        if kind is dict and _KIND not in value and all(type(key) is str for key in value):
            return {self.encode(key): self.encode(item, depth) for key, item in value.items()}
        if kind is bytes and self._scrubber.data(value) != value:
            raise StateLost
        name, simplify, _ = _KINDS.get(kind, _INSTANCE)
        return {_KIND: name, "value": self.encode(simplify(value), depth)}

    def _checked(self, text: str) -> str:
        # A check would open such a path, and find the file gone or changed by later trials.
        names_file = (self._folder and self._folder in text) or (text[:1] == "/" and os.path.lexists(text))
        if names_file or self._scrubber.text(text) != text:
            raise StateLost
        return text


class _Decoder:
    def __init__(self) -> None:
        self._finished: list[object] = []

    def decode(self, node: Any) -> Any:
        value: object
        if isinstance(node, list):
            value = [self.decode(item) for item in node]
        elif not isinstance(node, dict):
            return node
        elif _KIND not in node:
            value = {key: self.decode(item) for key, item in node.items()}
        elif node[_KIND] == "same":
            return self._finished[node["value"]]
        else:
            value = _BY_NAME[node[_KIND]].rebuild(self.decode(node["value"]))
        self._finished.append(value)
        return value


def _loaded_class(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules[module]
    for part in path.split("."):
        found = vars(found)[part]  # getattr could run a module's own code.
    return found


def _fields_of(cls: Any) -> list[str]:
    """Raises for any class but an enum, a pydantic model, a named tuple or a dataclass."""
    if not isinstance(cls, type) or hasattr(cls, "__del__"):
        raise StateLost
    if issubclass(cls, Enum):
        return []
    if issubclass(cls, BaseModel):
        return list(cls.model_fields)
    if issubclass(cls, tuple):
        return list(cls._fields)  # type: ignore[attr-defined]
    if cls.__new__ is not object.__new__:
        raise StateLost
    return [field.name for field in dataclasses.fields(cast(Any, cls))]


def _describe_instance(instance: Any) -> dict[str, Any]:
    cls = type(instance)
    name, fields = f"{cls.__module__}:{cls.__qualname__}", _fields_of(cls)
    if _loaded_class(name) is not cls:
        raise StateLost
    held: object
    if isinstance(instance, Enum):
        held = [cls.__members__[instance.name].name, instance.value]
    elif isinstance(instance, BaseModel):
        held = BaseModel.__getstate__(instance)
    elif isinstance(instance, tuple):
        if getattr(instance, "__dict__", None):
            raise StateLost
        held = list(instance)
    else:
        attributes = object.__getstate__(instance)
        in_dict, in_slots = attributes if isinstance(attributes, tuple) else (attributes, None)
        held = {**(in_dict or {}), **(in_slots or {})}
    return {"class": name, "fields": fields, "holds": held}


def _rebuild_instance(described: dict[str, Any]) -> Any:
    """No constructor or validator runs, since it could change the values."""
    cls, held = _loaded_class(described["class"]), described["holds"]
    if _fields_of(cls) != described["fields"]:
        raise StateLost
    if issubclass(cls, Enum):
        if (member := cls.__members__[held[0]]).value != held[1]:
            raise StateLost
        return member
    if issubclass(cls, tuple):
        return tuple.__new__(cls, held)
    instance = object.__new__(cls)
    if isinstance(instance, BaseModel):
        BaseModel.__setstate__(instance, held)
    else:
        for name, value in held.items():
            object.__setattr__(instance, name, value)
    return instance


_INSTANCE = _Kind("instance", _describe_instance, _rebuild_instance)
_BY_NAME = {kind.name: kind for kind in (*_KINDS.values(), _INSTANCE)}
