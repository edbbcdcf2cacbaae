"""Waits for a coroutine from plain code, also where an event loop is already running, as in a notebook."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from trialbook.host import reaper, supervised
from trialbook.host.exits import exits_caught

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels it and waits for its clean-up. A second Ctrl-C stops waiting."""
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
        # In short waits, since a signal that lands on another thread does not wake this one.
        while not concurrent.futures.wait([ended], timeout=0.1).done:
            supervised.beat()

    with hosting():
        try:
            threading.Thread(target=serve, name="trialbook-run", daemon=True).start()
            wait()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(task.cancel)
            wait()
            raise
    return task.result()


@contextmanager
def hosting() -> Iterator[None]:
    """Within the block, users' functions cannot exit the process, nor start one that outlives it."""
    with exits_caught(), reaper.marking(), same_folder_after():
        yield


@contextmanager
def same_folder_after() -> Iterator[None]:
    """A user's function may change the current folder, and the book's path may be relative."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.callback(_return_to, Path.cwd())
        yield


def _return_to(folder: Path) -> None:
    with suppress(OSError):
        os.chdir(folder)
