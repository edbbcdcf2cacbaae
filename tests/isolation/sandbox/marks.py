from contextlib import suppress
from pathlib import Path

import pytest

from trialbook.isolation.sandbox.bubblewrap import find_bubblewrap

_found = find_bubblewrap()
needs_sandbox = pytest.mark.skipif(isinstance(_found, str), reason=str(_found))


def marked_processes(mark):
    """The names of the running processes with MARK set to this. A confined one cannot tell its outer id."""
    names = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"MARK={mark}".encode() in (process / "environ").read_bytes().split(b"\0"):
                names.append((process / "comm").read_text().strip())
    return names
