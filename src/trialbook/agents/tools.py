"""A function as a tool: the agent gives its arguments, and the trial gives `state` and `workdir`."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from trialbook.agents.arguments import Arguments, TypedArguments
from trialbook.isolation.functions import UserCodeError
from trialbook.records.errors import ToolOutage, TrialbookError
from trialbook.records.recording import Recording
from trialbook.records.trial import Fault, Step

_FILLED_IN = ("state", "workdir")


class ToolFailed(Exception):
    """A built-in or MCP tool could not do what it was asked."""


class Tool:
    def __init__(
        self,
        function: Callable[..., Any],
        filled_in: Sequence[str] = _FILLED_IN,
        arguments: Arguments | None = None,
    ) -> None:
        self.function = function
        try:
            self._whole = inspect.signature(function)
        except ValueError:
            raise TrialbookError(
                f"{function!r} has no signature. Wrap it in a function of your own."
            ) from None
        parameters = self._whole.parameters
        self.filled = [name for name in filled_in if name in parameters]
        #: What the agent sees.
        self.signature = self._whole.replace(
            parameters=[parameter for name, parameter in parameters.items() if name not in self.filled]
        )
        self._arguments = arguments

    @cached_property
    def description(self) -> str:
        return inspect.getdoc(getattr(self.function, "func", self.function)) or ""

    @cached_property
    def arguments(self) -> Arguments:
        """Made only for a model, since a Python agent's tools may take any type."""
        return self._arguments or TypedArguments(self.function, self.signature)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], trial: object) -> Any:
        given = self.signature.bind(*args, **kwargs)
        given.apply_defaults()
        whole = self._whole.bind_partial()
        whole.arguments.update(given.arguments, **{name: getattr(trial, name) for name in self.filled})
        return self.function(*whole.args, **whole.kwargs)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name, so that a criterion matches however they were passed."""
        try:
            return {**self.signature.bind_partial(*args).arguments, **kwargs}
        except TypeError:
            return {"args": args, **kwargs}


@contextmanager
def recording_call(step: Step, recording: Recording) -> Iterator[None]:
    """Records the block as this step, with its time, its error and any outage."""
    step.error = "still running when the trial ended"
    recording.steps.append(step)
    started = time.monotonic()
    try:
        yield
        step.error = None
    except Exception as caught:
        error = caught.raised if isinstance(caught, UserCodeError) else caught
        step.error = str(error) if isinstance(error, ToolFailed) else f"{type(error).__name__}: {error}"
        if isinstance(error, ToolFailed):
            # A book shortens errors, and a failed command's output is worth keeping whole.
            step.output = step.error.partition("\n")[2] or None
        if isinstance(error, ToolOutage | ConnectionError | TimeoutError):
            recording.add_fault(Fault("tool_outage", f"{step.name}: {error}"))
        raise
    finally:
        step.seconds = time.monotonic() - started
