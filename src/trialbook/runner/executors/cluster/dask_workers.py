"""A Dask scheduler's workers. Each holds its `TrialProcess` as an actor, reached through the scheduler."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Any

from trialbook.records.errors import TrialbookError
from trialbook.records.text import shorten
from trialbook.records.version import __version__
from trialbook.runner.executors.cluster.lines import Crashed, Line, Lost
from trialbook.runner.executors.cluster.process import TrialProcess
from trialbook.runner.options import RunOptions


@dataclass(slots=True)
class ActorLine:
    actor: Any
    timeout: float
    #: Once a call has failed, bytes may be missing, so the line is never used again.
    lost: bool = False

    async def send(self, data: bytes) -> None:
        await self.call("send", data)

    async def receive(self) -> bytes:
        return bytes(await self.call("receive"))

    async def close(self, grace: float = 0) -> None:
        if not self.lost:  # Else its lease ends it.
            with suppress(Lost):
                await self.call("close", grace)

    async def call(self, method: str, *arguments: Any) -> Any:
        try:
            return await _within(self.timeout, lambda: getattr(self.actor, method)(*arguments))
        except Lost:
            self.lost = True
            raise


@dataclass(frozen=True, slots=True)
class DaskWorkers:
    client: Any
    timeout: float

    async def names(self) -> Sequence[str]:
        with suppress(Lost):
            return sorted(await _within(self.timeout, self.client.nthreads))
        return []

    async def start(self, name: str, patience: float) -> Line:
        from distributed import wait

        made = self.client.submit(TrialProcess, __version__, actor=True, workers=[name], pure=False)
        await _within(self.timeout, lambda: wait(made))
        if made.status == "error":
            raise TrialbookError(_unfit(await made.exception()))
        line = ActorLine(await _within(self.timeout, made.result), self.timeout)
        await line.call("start", patience, self.timeout)
        return line


async def _within(seconds: float, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        async with asyncio.timeout(seconds):
            return await start()
    except TimeoutError:
        raise Lost(f"it did not answer for {seconds:g} s") from None
    except (Lost, Crashed):
        raise
    except Exception as error:  # Dask has no common type for a worker or a scheduler that has gone.
        raise Lost("its connection broke") from error


def _unfit(error: BaseException) -> str:
    if isinstance(error, TrialbookError):
        return str(error)
    cause = shorten(" ".join(str(error).split()), 200)
    return f"trialbook did not start ({cause}). Install it on the scheduler and on every worker."


@asynccontextmanager
async def connected(settings: RunOptions) -> AsyncIterator[DaskWorkers]:
    try:
        import distributed
    except ImportError:
        raise TrialbookError("--cluster needs Dask. Install it: pip install 'trialbook[cluster]'") from None
    address, timeout = settings.cluster or "", settings.worker_timeout
    async with AsyncExitStack() as stack:
        for name in ("distributed", "tornado"):
            stack.enter_context(_quiet(name))
        try:
            client = distributed.Client(
                address,
                timeout=timeout,
                security=_security(settings),
                asynchronous=True,
                set_as_default=False,
            )
            stack.push_async_callback(_close, client, timeout)  # Also after Ctrl-C as it connects.
            await client
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise TrialbookError(_unreachable(address, error)) from error
        with client.as_current():  # Actors call through the current client.
            yield DaskWorkers(client, timeout)


async def _close(client: Any, timeout: float) -> None:
    with suppress(Lost):
        await _within(timeout, client.close)


def _security(settings: RunOptions) -> Any:
    """Dask's own settings, with the flags in their place where given."""
    from distributed import Security

    files = {name: fspath(file) for name, file in settings.tls_files.items()}
    if missing := [file for file in files.values() if not Path(file).is_file()]:
        raise TrialbookError(f"{missing[0]}: there is no such file. Check the --tls flags.")
    return Security(**files)


def _unreachable(address: str, error: BaseException) -> str:
    while error.__cause__ and not isinstance(error, ssl.SSLError):
        error = error.__cause__
    fix = (
        "Check that it runs there, and check --tls-ca-file, --tls-cert and --tls-key."
        if address.startswith("tls://")
        else "Check that it runs there. The address looks like tcp://HOST:8786, or tls://HOST:8786."
    )
    return f"Cannot reach a Dask scheduler at {address} ({shorten(str(error), 200) or 'no answer'}). {fix}"


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """A lost worker gets one notice from the run, and not a traceback from Dask."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
