"""Installs the other runners apart from this project, and keeps them off the network."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

INSPECT, PYDANTIC_EVALS = "0.3.298", "2.82.0"
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trialbook", "peers")
_OFFLINE = "TRIALBOOK_BENCHMARK_OFFLINE"


def install_and_go_offline() -> None:
    """Starts this command again in a network namespace that has only loopback, and returns there."""
    if os.environ.get(_OFFLINE):
        return
    if not shutil.which("bwrap"):
        sys.exit("The other runners are run only without a network, which needs bubblewrap. Install it.")
    _install()
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    os.execvp("bwrap", [*offline, "--setenv", _OFFLINE, "1", sys.executable, *sys.argv])


def _install() -> None:
    # Every runner gets the same HTTP client.
    wanted = [f"inspect-ai=={INSPECT}", f"pydantic-evals=={PYDANTIC_EVALS}", f"aiohttp=={version('aiohttp')}"]
    installed = FOLDER / "installed.txt"
    if not installed.exists() or installed.read_text().split() != wanted:
        print(f"Installing {', '.join(wanted)} into {FOLDER}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        subprocess.run([FOLDER / "bin/pip", "install", "--quiet", *wanted], check=True)
        installed.write_text("\n".join(wanted))
