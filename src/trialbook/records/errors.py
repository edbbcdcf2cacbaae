"""Errors that are meant for the user's eyes."""

from collections.abc import Iterable

from trialbook.records.messages import Message


class TrialbookError(Exception):
    """Bad input or usage. The message names the file, the line or field, and the fix."""


def suggest(word: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    import difflib

    names = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word.casefold(), names, n=1):
        return Message("Did you mean '{name}'?", name=names[close[0]])
    if not names:
        return Message("There is none to choose from.")
    listed = ", ".join(list(names.values())[:most])
    if len(names) > most:
        return Message("Choose from: {names} and {more} more.", names=listed, more=len(names) - most)
    return Message("Choose from: {names}.", names=listed)


class Refused(Exception):
    """Raise this in a Python agent that declines its task. The trial's status is `refused`."""


class InfraError(Exception):
    """Raise this where the infrastructure failed, and not the agent. The trial's status is `infra_error`."""


class ToolOutage(Exception):
    """Raise this in a tool that is down. It counts as a fault, and the agent may try again."""
