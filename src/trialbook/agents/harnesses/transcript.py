"""Gathers what a harness's events say: its tool calls, its answer, its error and its own token counts."""

import json
import time
from collections.abc import Callable, Collection
from typing import Any

from trialbook.isolation.output import Log
from trialbook.records.trial import Step

Reader = Callable[[dict[str, Any], "Transcript"], None]


class Transcript:
    """`steps` is the trial's own list, to which the gateway adds the model calls as they happen."""

    def __init__(self, steps: list[Step], served: Collection[str] = ()) -> None:
        """Calls of the `served` tools are recorded where they run, and not again here."""
        self._served = served
        self.answer = ""
        self.error: str | None = None
        #: The harness has said that it is done. Without that, `answer` may be any remark on the way.
        self.ended = False
        self.usage: dict[str, int] = {}
        self._steps = steps
        self._open: dict[str, tuple[Step, float]] = {}

    def begin(self, call: str, name: str, arguments: Any) -> None:
        if name not in self._served:
            self._open.setdefault(call, (Step("tool", str(name), arguments), time.monotonic()))

    def end(self, call: str, output: Any, failed: bool) -> None:
        if call in self._open:
            step, started = self._open.pop(call)
            step.seconds = time.monotonic() - started
            self._steps.append(_with_result(step, output, failed))

    def insert(self, replies: int, name: str, arguments: Any, output: Any, failed: bool) -> None:
        """A tool call that is learned of afterwards, and that followed this many of the model's replies."""
        later = [at for at, step in enumerate(self._steps) if step.kind == "model"][replies:]
        step = _with_result(Step("tool", name, arguments), output, failed)
        self._steps.insert(later[0] if later else len(self._steps), step)

    def count(self, **tokens: int | None) -> None:
        """Input includes cached tokens."""
        for name, amount in tokens.items():
            if isinstance(amount, int) and amount >= 0:
                self.usage[name] = self.usage.get(name, 0) + amount

    def close(self) -> None:
        for call in list(self._open):
            self.end(call, "the call did not finish", True)


def _with_result(step: Step, output: Any, failed: bool) -> Step:
    if failed:
        step.error = text_in(output) or "the call failed"
    else:
        step.output = output
    return step


def text_in(content: Any) -> str:
    """Of text, or of a list of content blocks."""
    if isinstance(content, list):
        return "".join(block.get("text") or "" for block in content if isinstance(block, dict))
    return content if isinstance(content, str) else "" if content is None else json.dumps(content)


class EventStream:
    """Reads JSON lines as they come. Whatever else a harness prints goes to the log."""

    def __init__(self, read: Reader, transcript: Transcript, log: Log) -> None:
        #: Why an event could not be read, if one could not.
        self.problem: str | None = None
        self._read, self._transcript, self._log = read, transcript, log
        self._line = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self.take(bytes(self._line + end))
            self._line.clear()
        self._line += rest

    def take(self, text: bytes) -> None:
        line = text.decode("utf-8", "replace")
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            self._log.write(f"{line}\n" if line.strip() else "")
            return
        try:
            self._read(event, self._transcript)
        except (LookupError, TypeError, AttributeError) as error:
            self.problem = self.problem or repr(error)
            self._log.write(f"{line}\n")
