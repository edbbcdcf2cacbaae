"""Looks at the machine's processes: which ones descend from a program, and how much memory they hold."""

import functools
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

#: Seconds for which one list of the machine's processes is reused.
LOOK_INTERVAL = 0.1


def processes_by_parent() -> dict[int, list[psutil.Process]]:
    """Lists every process that can be seen, under the id of its parent."""
    children: dict[int, list[psutil.Process]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            children.setdefault(process.ppid(), []).append(process)
    return children


def process_tree(pid: int) -> list[psutil.Process]:
    """Returns the process and all its descendants, or nothing if it has ended."""
    children = _recent_processes(time.monotonic() // LOOK_INTERVAL)
    try:
        tree = [psutil.Process(pid)]
    except psutil.Error:
        return []
    for process in tree:
        tree += (child for child in children.get(process.pid, ()) if child.pid != pid)
    return tree


def exceeds_memory(pid: int, most_bytes: int) -> bool:
    """Says whether the process and its descendants together hold more memory than this.

    A limit on address space would be simpler, but Node.js and the JVM reserve far more than they use, and it
    would hold for each process alone.
    """
    tree = process_tree(pid)
    # The quick sum counts a shared page once for each process, so the slower, exact sum confirms it.
    return sum(map(_resident_bytes, tree)) > most_bytes and sum(map(_own_bytes, tree)) > most_bytes


def has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.Error:
        return True


@functools.lru_cache(maxsize=1)
def _recent_processes(interval: float) -> Mapping[int, Sequence[psutil.Process]]:
    """All the trials in flight share one list in each interval."""
    return processes_by_parent()


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _own_bytes(process: psutil.Process) -> int:
    """Counts each shared page in proportion, where the system can tell."""
    try:
        return process.memory_full_info().pss
    except (psutil.Error, AttributeError):
        return _resident_bytes(process)
