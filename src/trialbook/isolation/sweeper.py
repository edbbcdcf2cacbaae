"""The helper process of `reaper`. It imports little, since most runs start one.

Its arguments are the run's mark, and the folders where the run makes temporary ones. It reads `+PID` and
`-PID` lines for process groups, and `fork` lines, and acts when its input closes.
"""

# ruff: noqa: PTH114, PTH118, PTH123, PTH208
import os
import sys

_SIGKILL = 9


def _read(pid: str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _kill(pid: int) -> None:
    try:  # noqa: SIM105
        os.kill(pid, _SIGKILL)
    except OSError:
        pass


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _marked(mark: bytes, forked: bool) -> set[str]:
    """Python's resource tracker is spared: it removes what the others leave, and then ends by itself."""
    return {
        pid
        for pid in filter(str.isdigit, _names_in("/proc"))
        if (b"_%s=" % mark in _read(pid, "environ") or (forked and b"memfd:" + mark in _read(pid, "maps")))
        and b"multiprocessing.resource_tracker" not in _read(pid, "cmdline")
    }


def _remove(folder: str) -> None:
    import subprocess

    # These follow no links, and go deeper than Python can.
    for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
        if not os.path.islink(folder):
            subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL)


def _sweep(mark: str, *temporary: str) -> None:
    leaders: set[int] = set()
    forked = False
    for line in sys.stdin.buffer:
        if line == b"fork\n":
            forked = True
        else:
            (leaders.add if line.startswith(b"+") else leaders.discard)(int(line[1:]))
    for leader in leaders:
        _kill(-leader)
    ended: set[str] = set()
    while found := _marked(mark.encode(), forked) - ended:  # Again, as one may have started another.
        for pid in found:
            _kill(int(pid))
        ended |= found
    for folder in temporary:
        for name in _names_in(folder):
            if name.startswith(f"trialbook-{mark}-"):
                _remove(os.path.join(folder, name))


if __name__ == "__main__":
    _sweep(*sys.argv[1:])
    os._exit(0)
