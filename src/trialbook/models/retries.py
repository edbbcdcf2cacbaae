"""Tries a request again after a passing fault, and decides how long to wait first."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from trialbook.models.account import Account
from trialbook.models.failures import RetryableFailure
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.records.trial import Fault, Status

T = TypeVar("T")

_LONGEST_BACKOFF = 30.0
# A private generator, so that waits neither follow nor disturb a seed that the user's code has set.
_jitter = random.Random()


async def with_retries(
    attempt: Callable[[], Awaitable[T]], account: Account, tries: int, backoff: float, used_up: Status
) -> T:
    """Calls `attempt` until it works. If the tries run out, the trial fails with the status `used_up`.

    Each fault is recorded as one that trialbook handled, and that never reached the agent.
    """
    tried = 0
    while True:
        tried += 1
        try:
            return await attempt()
        except RetryableFailure as failure:
            fault = replace(failure)  # A copy has no traceback, which would hold this frame in a cycle.
        account.recording.add_fault(Fault(fault.kind, fault.detail, reached_agent=False))
        if tried >= tries or fault.final:
            raise AgentFailed(f"gave up after {counted(tried, 'try', 'tries')}: {fault.detail}", used_up)
        wait = wait_after(tried, backoff, fault.asked_wait)
        if wait >= account.clock.left:
            status: Status = "timeout" if used_up == "agent_error" else used_up
            raise AgentFailed(f"no time is left to wait {wait:.1f} s and try again: {fault.detail}", status)
        await asyncio.sleep(wait)


def wait_after(tries: int, backoff: float, asked: float | None) -> float:
    """Returns the seconds to wait, which are never fewer than the server asked for.

    Jitter keeps trials that failed together from retrying together.
    """
    if asked is not None:
        return asked + _jitter.uniform(0, min(asked / 10, 1.0))
    doubled: float = backoff * 2 ** min(tries - 1, 30)
    return min(doubled, max(backoff, _LONGEST_BACKOFF)) * _jitter.uniform(0.75, 1.0)
