"""Installs pinned versions of the harnesses, from their makers' packages, into the user's cache folder."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trialbook-tests" / "harnesses"
#: The registry, package and version of each.
PINS = {
    "claude-code": ("npm", "@anthropic-ai/claude-code", "2.1.358"),
    "codex": ("npm", "@openai/codex", "0.177.3"),
    "gemini-cli": ("npm", "@google/gemini-cli", "0.72.0"),
    "pi": ("npm", "@earendil-works/pi-coding-agent", "1.10.0"),
    "mini-swe-agent": ("pip", "mini-swe-agent", "2.4.6"),
    "openhands": ("pip", "openhands", "1.16.0"),
    "litellm": ("pip", "litellm[proxy]", "1.108.22"),
}


def search_path(*names):
    """A PATH on which these are installed."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is needed to install Node.js 22 and Python 3.12 for the harnesses")
    tools = CACHE / "tools"
    packages = ["nodejs=22", "python=3.12", "uv"]
    _once(
        tools,
        os.environ["PATH"],
        ["micromamba", "create", "-qy", "-p", tools, "-c", "conda-forge", *packages],
    )
    path = f"{tools / 'bin'}:{os.environ['PATH']}"
    return ":".join([*(str(_install(name, path) / "bin") for name in names), path])


def _install(name, path):
    registry, package, version = PINS[name]
    folder = CACHE / f"{name}-{version}"
    if registry == "pip":
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, f"{package}=={version}"]
        _once(folder, path, ["uv", "venv", "-q", "--no-python-downloads", "-p", "3.12", folder], install)
    else:
        options = ["--global", "--no-audit", "--no-fund", "--prefix", folder]
        # A package's own scripts run with no network. Claude Code's puts its executable in place.
        offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--"]
        own_script = ["npm", "run", "--if-present", "--prefix", folder / "lib/node_modules" / package]
        install = ["npm", "install", "--ignore-scripts", *options, f"{package}@{version}"]
        _once(folder, path, install, [*offline, *own_script, "postinstall"])
    return folder


def _once(folder, path, *commands):
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands:
                subprocess.run(command, check=True, cwd=CACHE, env={**os.environ, "PATH": path})
            (folder / "installed").touch()
