"""Which HTTP failures are worth another try, and how long to wait first."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

from trialbook.models.account import Account
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.records.trial import Fault, FaultKind, Status

T = TypeVar("T")

_LONGEST_BACKOFF = 30.0
# Our own, so that waits neither follow nor disturb a seed that the user's code has set.
_jitter = random.Random()


@dataclass
class Faulted(Exception):
    kind: FaultKind
    detail: str
    asked_wait: float | None = None
    #: The server says not to try again.
    final: bool = False


async def with_retries(
    attempt: Callable[[], Awaitable[T]], account: Account, tries: int, backoff: float, used_up: Status
) -> T:
    """Each fault is recorded as one that trialbook met on the agent's behalf."""
    tried = 0
    while True:
        tried += 1
        try:
            return await attempt()
        except Faulted as faulted:
            fault = replace(faulted)  # Without its traceback, which would hold this frame in a cycle.
        account.recording.add_fault(Fault(fault.kind, fault.detail, reached_agent=False))
        if tried >= tries or fault.final:
            raise AgentFailed(f"gave up after {counted(tried, 'try', 'tries')}: {fault.detail}", used_up)
        wait = wait_after(tried, backoff, fault.asked_wait)
        if wait >= account.clock.left:
            status: Status = "timeout" if used_up == "agent_error" else used_up
            raise AgentFailed(f"no time is left to wait {wait:.1f} s and try again: {fault.detail}", status)
        await asyncio.sleep(wait)


def fault_of(status: int) -> FaultKind | None:
    if status == 408:
        return "timeout"
    if status == 429:
        return "rate_limit"
    return "server_error" if status >= 500 else None


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks for, given as a number or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        moment = parsedate_to_datetime(headers["retry-after"])
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0.0)
    return None


def wait_after(tries: int, backoff: float, asked: float | None) -> float:
    """Jitter keeps trials that failed together from coming back together. It never shortens an asked wait."""
    if asked is not None:
        return asked + _jitter.uniform(0, min(asked / 10, 1.0))
    doubled: float = backoff * 2 ** min(tries - 1, 30)
    return min(doubled, max(backoff, _LONGEST_BACKOFF)) * _jitter.uniform(0.75, 1.0)
