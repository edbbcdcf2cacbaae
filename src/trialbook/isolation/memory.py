"""Measures the memory of a process and all that it started.

A limit on address space would be simpler, but Node.js and the JVM reserve far more than they use, and it
would hold for each process alone.
"""

import asyncio
import functools
import os
import time

_SECONDS_BETWEEN_LOOKS = 0.1
_PAGE = os.sysconf("SC_PAGE_SIZE")


async def wait_for_excess(leader: int, most_bytes: int) -> None:
    """Returns once the family holds more than this. Without /proc, it never does."""
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        children = _children(time.monotonic() // _SECONDS_BETWEEN_LOOKS)
        family = [leader]
        for pid in family:
            family += (child for child in children.get(pid, ()) if child != leader)
        # The quick sum counts a page once for each process that shares it, so the exact one confirms it.
        if sum(map(_resident, family)) > most_bytes and sum(map(_own_share, family)) > most_bytes:
            return


def has_ended(pid: int) -> bool:
    return _state_and_parent(pid)[:1] in ([], [b"Z"], [b"X"])


@functools.lru_cache(maxsize=1)
def _children(moment: float) -> dict[int, list[int]]:
    """One look at each moment serves all the trials in flight."""
    children: dict[int, list[int]] = {}
    names = os.listdir("/proc") if os.path.isdir("/proc") else []  # noqa: PTH112, PTH208
    for pid in map(int, filter(str.isdigit, names)):
        if found := _state_and_parent(pid):
            children.setdefault(int(found[1]), []).append(pid)
    return children


def _state_and_parent(pid: int) -> list[bytes]:
    return _read(pid, "stat").rpartition(b")")[2].split(maxsplit=2)[:2]


def _resident(pid: int) -> int:
    fields = _read(pid, "statm").split()
    return int(fields[1]) * _PAGE if fields else 0


def _own_share(pid: int) -> int:
    fields = _read(pid, "smaps_rollup").split()
    return int(fields[fields.index(b"Pss:") + 1]) * 1024 if b"Pss:" in fields else _resident(pid)


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read(4096)
    except OSError:
        return b""
