"""One trial's programs, servers and people, which live on the runner's event loop."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Protocol, TypeVar

from trialbook.agents.state import Attempt
from trialbook.records.trial import Step
from trialbook.suite.tasks import HintSpec

T = TypeVar("T")


class TrialEnded(BaseException):
    """The agent went on after its trial's end. Not an Exception, so that a retry loop lets it by."""


class Session(Protocol):
    async def close(self) -> None: ...


S = TypeVar("S", bound=Session)


class TrialResources:
    """Stands in for the attempt's `for_tools`, so that a tool of trialbook's own can ask for `desk`."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self._for_tools: Any = attempt.for_tools
        self._loop = asyncio.get_running_loop()
        self._jobs: set[asyncio.Task[Any]] = set()
        self._sessions: dict[str, Any] = {}
        self._closed = False

    @property
    def resources(self) -> "TrialResources":
        return self

    @property
    def state(self) -> Any:
        return self._for_tools.state

    @property
    def workdir(self) -> Path:
        return self.attempt.folder.path

    def session(self, name: str, start: Callable[[], S]) -> S:
        """The trial's session of this name, which is closed with the desk."""
        if name not in self._sessions:
            self._sessions[name] = start()
        session: S = self._sessions[name]
        return session

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """From any event loop. The work ends with the trial, even where its caller was left behind."""
        if self._closed:
            raise TrialEnded
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._job(work), self._loop))

    async def close(self) -> None:
        """Runs to its end even if cancelled, so that nothing touches the work folder during grading."""
        self._closed = True
        if self._jobs or self._sessions:
            closing = asyncio.ensure_future(self._close_all())
            try:
                await asyncio.shield(closing)
            finally:
                await closing

    async def _job(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        job = asyncio.current_task()
        if self._closed or job is None:
            raise asyncio.CancelledError
        self._jobs.add(job)
        try:
            return await work()
        finally:
            self._jobs.remove(job)

    async def _close_all(self) -> None:
        for job in self._jobs:
            if not job.cancelling():
                job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await asyncio.gather(*(session.close() for session in self._sessions.values()))


def take_matching(lines: list[HintSpec], message: str) -> str | None:
    """Removes the first scripted line that fits the message, and returns it."""
    for at, line in enumerate(lines):
        if line.when is None or re.search(line.when, message, re.IGNORECASE):
            return lines.pop(at).answer
    return None


def ask_person(attempt: Attempt, question: str) -> str | None:
    """A hint's answer is an intervention. Where none fits, nobody helped, and so there was none."""
    answer = take_matching(attempt.hints, question)
    attempt.recording.interventions += answer is not None
    error = "nobody answered" if answer is None else None
    attempt.recording.steps.append(Step("person", "ask", question, answer, error))
    return answer
