"""Waits for a coroutine from plain code, also where an event loop is already running, as in a notebook."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from trialbook.isolation import supervisor
from trialbook.isolation.guards import guard_process
from trialbook.isolation.pauses import pauses

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Returns the coroutine's result. Ctrl-C cancels it and waits for its clean-up, and a second gives up."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    ended: concurrent.futures.Future[None] = concurrent.futures.Future()

    def serve() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
            loop.run_until_complete(loop.shutdown_asyncgens())
        finally:
            loop.close()
            ended.set_result(None)

    def wait() -> None:
        # The waits are short, since a signal that lands on another thread does not wake this one.
        while not concurrent.futures.wait([ended], timeout=0.1).done:
            supervisor.beat()
            pauses.tick()

    with guard_process(), pauses.watching():
        try:
            threading.Thread(target=serve, name="trialbook-run", daemon=True).start()
            wait()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(task.cancel)
            wait()
            raise
    return task.result()
