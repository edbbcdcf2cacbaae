"""A suite's function as a tool: the agent gives its arguments, and the trial gives `state` and `workdir`."""

import inspect
from collections.abc import Callable
from typing import Any

from trialbook.records.errors import TrialbookError

_FILLED_IN = ("state", "workdir")


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        try:
            self._whole = inspect.signature(function)
        except ValueError:
            raise TrialbookError(
                f"{function!r} has no signature. Wrap it in a function of your own."
            ) from None
        parameters = self._whole.parameters
        self._filled = [name for name in _FILLED_IN if name in parameters]
        #: What the agent sees.
        self.signature = self._whole.replace(
            parameters=[parameter for name, parameter in parameters.items() if name not in self._filled]
        )

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], trial: object) -> Any:
        given = self.signature.bind(*args, **kwargs)
        given.apply_defaults()
        whole = self._whole.bind_partial()
        whole.arguments.update(given.arguments, **{name: getattr(trial, name) for name in self._filled})
        return self.function(*whole.args, **whole.kwargs)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, so that a criterion matches however they were passed."""
        try:
            return {**self.signature.bind_partial(*args).arguments, **kwargs}
        except TypeError:
            return {"args": args, **kwargs}
