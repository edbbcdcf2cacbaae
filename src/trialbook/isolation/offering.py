"""Gives a user's function just the values that its parameters name."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from trialbook.records.errors import TrialbookError


@dataclass(frozen=True, slots=True)
class Offered:
    """A function, and which of the offered values each of its parameters takes."""

    function: Callable[..., Any]
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    args: Mapping[str, Any]

    def bound_to(self, values: object) -> Callable[..., Any]:
        """The function, with the offered values read off the attributes of `values`."""
        named = {name: getattr(values, name) for name in self.keywords}
        first = [getattr(values, name) for name in self.positional]
        return functools.partial(self.function, *first, **named, **self.args)


def offer(
    function: Callable[..., Any], names: Collection[str], first: str, args: Mapping[str, Any] | None = None
) -> Offered:
    """Checks now that the function can be called later. A first parameter of another name takes `first`."""
    args = args or {}
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-ins have none.
        return Offered(function, (first,), (), args)
    parameters = list(signature.parameters.values())
    keywords = tuple(p.name for p in parameters if p.name in names and p.name not in args)
    takes_first = bool(parameters) and (
        parameters[0].name not in (*keywords, *args)
        and parameters[0].default is inspect.Parameter.empty
        and parameters[0].kind not in (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)
    )
    positional = (first,) if takes_first else ()
    try:
        signature.bind(*positional, **dict.fromkeys(keywords), **args)
    except TypeError as error:
        label = getattr(function, "__name__", repr(function))
        raise TrialbookError(
            f"{label}{signature} cannot be called: {error}. Its parameters may be named {', '.join(names)}."
        ) from None
    return Offered(function, positional, keywords, args)
