"""The settings that logs record: which of them define a system, and how keys are kept out of everything."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

from trialbook.tables.cells import normal_header

_SECRET = re.compile(
    r"(^|_)((api|access|secret)?_?keys?|token|secrets?|password|passwd|credentials?|auth|authorization|cookie)($|_)"
)
# These settings say how a run was carried out, and do not define the system.
_INCIDENTAL = re.compile(
    r"(^|_)(seed|run_id|job_id|session_id|timestamp|(logs?|output|work)_?dir|max_connections|max_retries"
    r"|num_retries|adaptive_connections|concurrency|timeout|base_path)$"
)
_LOOKS_LIKE_A_KEY = re.compile(
    r"\b(?:sk|pk|rk|gsk|xai|hf|ghp|github_pat)[-_][\w-]{20,}|\bAIza[\w-]{30,}|\bAKIA[A-Z0-9]{16}\b"
    r"|(?<=Bearer )[\w.~+/=-]{12,}|(?:(?<=_KEY=)|(?<=_TOKEN=)|(?<=_SECRET=))[^\s'\"]{8,}"
)
#: Every key above has one of these. Most texts have none, and this search is many times quicker.
_MAY_HOLD_A_KEY = re.compile(r"-[\w-]{20}|_(?:[\w-]{20}|KEY=|TOKEN=|SECRET=)|A(?:Iza|KIA)|Bearer ")
#: A shorter value is a word such as `none`, which must not be redacted from every sentence.
_SHORTEST_SECRET = 8
_REDACTED = "[redacted]"
_NO_TEXT = frozenset({type(None), bool, int, float})


def is_secret(name: str) -> bool:
    """Whether a setting of this name, in lower snake case, may hold a key."""
    return bool(_SECRET.search(name))


def flatten(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is set, under its dotted path."""
    if isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from flatten(inner, f"{path}.{key}" if path else str(key))
    elif value is not None:
        yield path, value


def split_secrets(settings: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """Each recorded group's values that define the system, by path, and the keys found among them."""
    groups: dict[str, dict[str, Any]] = {}
    secrets: set[str] = set()
    for group, values in settings.items():
        if values is None:
            continue
        groups[group] = {}
        for path, value in flatten(values, group):
            name = normal_header(path.removeprefix(group) or group)
            if is_secret(name):
                if isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
                    secrets |= {value, value.removeprefix("Bearer ")}
            elif not _INCIDENTAL.search(name):
                groups[group][path] = redact(value, ())
    return groups, secrets


def redact(value: Any, secrets: Collection[str]) -> Any:
    """The text, JSON value or record without these secrets, nor anything shaped like a vendor's key."""
    if type(value) in _NO_TEXT:
        return value
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, _REDACTED)
        return _LOOKS_LIKE_A_KEY.sub(_REDACTED, value) if _MAY_HOLD_A_KEY.search(value) else value
    if isinstance(value, dict):
        return {key: redact(inner, secrets) for key, inner in value.items()}
    if isinstance(value, list):
        return [redact(inner, secrets) for inner in value]
    if type(value) is tuple:
        return tuple(redact(inner, secrets) for inner in value)
    if isinstance(value, bytes):
        # Latin-1 gives every byte back as it was, and keys are ASCII.
        return redact(value.decode("latin-1"), secrets).encode("latin-1")
    if not (names := _fields_of(value.__class__)):
        return value
    return type(value)(**{name: redact(getattr(value, name), secrets) for name in names})


@cache
def _fields_of(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
