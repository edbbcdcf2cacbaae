"""Installs the other runners apart from this project, and keeps them off the network."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

INSPECT, PYDANTIC_EVALS = "0.3.298", "2.82.0"
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trialbook", "peers")


def install() -> None:
    # Every runner gets the same HTTP client.
    wanted = [f"inspect-ai=={INSPECT}", f"pydantic-evals=={PYDANTIC_EVALS}", f"aiohttp=={version('aiohttp')}"]
    installed = FOLDER / "installed.txt"
    if not installed.exists() or installed.read_text().split() != wanted:
        print(f"Installing {', '.join(wanted)} into {FOLDER}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        subprocess.run([FOLDER / "bin/pip", "install", "--quiet", *wanted], check=True)
        installed.write_text("\n".join(wanted))


def run_again_offline(*more: str) -> NoReturn:
    """Becomes the same command, with more arguments, in a network namespace that has only loopback."""
    if not shutil.which("bwrap"):
        sys.exit("The other runners are run only without a network. Install bubblewrap, or use --no-peers.")
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    os.execvp("bwrap", [*offline, sys.executable, *sys.argv, *more])
