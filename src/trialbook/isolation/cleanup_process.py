"""The helper process that `cleanup` starts. It cleans up after the run once its input closes.

Its arguments are the run's mark, and the folders in which the run makes temporary folders. On its input,
`+PID` adds a process group to those that it must end, `-PID` removes one, and `fork` reports a fork.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from trialbook.isolation.process_tree import processes_by_parent


def main(mark: str, *temporary_folders: str) -> None:
    leaders: set[int] = set()
    forked = False
    for line in sys.stdin.buffer:
        if line == b"fork\n":
            forked = True
        else:
            (leaders.add if line.startswith(b"+") else leaders.discard)(int(line[1:]))
    for leader in leaders:
        _kill(-leader)
    ended: set[int] = set()
    # The search is repeated because a process may have started another just before it was killed.
    while found := _marked_processes(mark, forked) - ended:
        for pid in found:
            _kill(pid)
        ended |= found
    for folder in temporary_folders:
        for path in Path(folder).glob(f"trialbook-{mark}-*"):
            _remove(path)


def _marked_processes(mark: str, forked: bool) -> set[int]:
    # No process that is older than this helper can carry its mark.
    earliest = psutil.Process().create_time() - 1
    found = set()
    for children in processes_by_parent().values():
        for process in children:
            with suppress(psutil.Error, OSError):
                if process.create_time() >= earliest and _is_marked(process, mark, forked):
                    found.add(process.pid)
    return found


def _is_marked(process: psutil.Process, mark: str, forked: bool) -> bool:
    # A resource tracker is spared, because it removes what the others leave and then ends by itself.
    if any(".resource_tracker" in word for word in process.cmdline()):
        return False
    return any(name.endswith(f"_{mark}") for name in process.environ()) or (
        forked and any(f"memfd:{mark}" in mapping.path for mapping in process.memory_maps())
    )


def _kill(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _remove(folder: Path) -> None:
    # These programs follow no links, and go deeper than Python's recursion limit allows.
    for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
        if not folder.is_symlink():
            subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
