"""Which HTTP failures are worth another try, and how long to wait first."""

import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from trialbook.records.trial import FaultKind

_LONGEST_BACKOFF = 30.0
# Our own, so that waits neither follow nor disturb a seed that the user's code has set.
_jitter = random.Random()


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
