"""Errors and notices that are meant for the user's eyes."""

from collections.abc import Iterable
from dataclasses import dataclass


class TrialbookError(Exception):
    """Bad input or usage. The message names the file, the line or field, and the fix."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Something to know before trusting a figure. Appears under `warnings` in JSON."""

    code: str
    message: str


def suggest(word: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    import difflib

    names = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    if not names:
        return "There is none to choose from."
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Choose from: {', '.join(list(names.values())[:most])}{more}."


class Refused(Exception):
    """Raise this in a Python agent that declines its task. The trial's status is `refused`."""


class InfraError(Exception):
    """Raise this where the test rig failed, and not the agent. The trial's status is `infra_error`."""


class ToolOutage(Exception):
    """Raise this in a tool that is down. It counts as a fault, and the agent may try again."""
