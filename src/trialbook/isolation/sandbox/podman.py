"""The `podman` command, and the images that it builds."""

import asyncio
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from trialbook.isolation.guards import kept_from_forks, starting_program
from trialbook.isolation.output import Log
from trialbook.isolation.process import Finished, run_process
from trialbook.records.errors import InfraError

_BUILDER = Path(__file__).with_name("builder.py")
_USUAL_OPEN_FILES = 2**20
_MOST_SAID = 1500
#: A process with a variable of this prefix is killed when the run ends.
_RUNS_MARK = "TRIALBOOK_RUN_"


@dataclass(frozen=True, slots=True)
class Podman:
    #: The program, and the options that come before a command.
    words: tuple[str, ...]
    rootless: bool
    #: The resources that it can limit on this machine, such as `cpu` and `memory`.
    controllers: frozenset[str]

    async def call(self, *words: str) -> Finished:
        return await run_process(
            [*self.words, *words], folder=Path("/"), stdin="", log=Log(), most_bytes=2**28
        )

    async def must(self, *words: str) -> str:
        """Runs a podman command and returns its output. Raises InfraError if it fails."""
        done = await self.call(*words)
        if done.code:
            raise InfraError(f"podman {words[0]} {done.ending()}: {done.complaint.strip()[-1500:]}")
        return done.stdout

    async def build(self, context: Path, tag: str, offline: bool) -> None:
        words = [*self.words, "build", "--force-rm", *ulimits(), f"--tag={tag}"]
        words += ["--network=none", "--pull=never"] if offline else []
        # Podman's own format would ignore a Dockerfile's SHELL.
        words += ["--format=docker", f"--file={context / 'Dockerfile'}", str(context)]
        process = SelfCleaningProcess([sys.executable, "-P", str(_BUILDER), *words])
        try:
            if await process.wait():
                raise InfraError(f"the image could not be built: {process.said()}")
        finally:
            await process.release()

    async def fetch(self, image: str, offline: bool) -> str:
        """Pulls the image if it is missing, and returns the name that it has on this machine."""
        for name in (image, full_name(image)):
            if (await self.call("image", "exists", "--", name)).code == 0:
                return name
        if offline:
            raise InfraError(f"the image {image} is not on this machine, and the network is off")
        await self.must("pull", "--quiet", "--", name)
        return name


def full_name(image: str) -> str:
    """Adds Docker Hub to a name that has no registry. Docker assumes that, but podman often does not."""
    first, slash, _ = image.partition("/")
    return image if slash and (first == "localhost" or "." in first or ":" in first) else f"docker.io/{image}"


def ulimits() -> list[str]:
    """Returns limits that this machine allows. Podman's defaults can be higher, which stops containers."""
    words = []
    for name, kind, usual in (
        ("nofile", resource.RLIMIT_NOFILE, _USUAL_OPEN_FILES),
        ("nproc", resource.RLIMIT_NPROC, int(Path("/proc/sys/kernel/pid_max").read_text())),
    ):
        limit = hard if 0 <= (hard := resource.getrlimit(kind)[1]) < usual else usual
        words.append(f"--ulimit={name}={limit}:{limit}")
    return words


def find_podman() -> Podman | str:
    """Returns a podman that works, or else the reason why there is none."""
    if not (program := shutil.which("podman")):
        return "podman is not installed"
    words = [str(Path(program).absolute())]
    try:
        done = subprocess.run(
            [*words, "info", "--format=json"], capture_output=True, timeout=120, stdin=subprocess.DEVNULL
        )
        host = json.loads(done.stdout)["host"] if done.returncode == 0 else None
    except (OSError, ValueError, KeyError, subprocess.TimeoutExpired) as error:
        return f"podman does not work here ({error})"
    if host is None:
        return f"podman does not work here ({done.stderr.decode(errors='replace').strip()[-300:]})"
    if host["serviceIsRemote"]:
        return "podman's containers run on another machine or in a virtual one"
    if host["ociRuntime"]["name"] == "crun" and _has_hybrid_cgroups():
        if not shutil.which("runc", path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
            return (
                "its runtime crun does not support this machine's hybrid cgroups, and runc is not installed"
            )
        words.append("--runtime=runc")
    return Podman(tuple(words), host["security"]["rootless"], frozenset(host["cgroupControllers"] or ()))


def _has_hybrid_cgroups() -> bool:
    controllers = Path("/sys/fs/cgroup/unified/cgroup.controllers")
    return controllers.exists() and bool(controllers.read_text().strip())


class SelfCleaningProcess:
    """A process that cleans up when its input closes, which also happens if trialbook is killed."""

    def __init__(self, words: Sequence[str]) -> None:
        self._output = output = tempfile.TemporaryFile("a+b")  # noqa: SIM115  `release` closes it.
        env = {name: value for name, value in os.environ.items() if not name.startswith(_RUNS_MARK)}
        self._open = ExitStack()
        with starting_program():
            self._process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=output, stderr=output, env=env, start_new_session=True
            )
            assert self._process.stdin is not None
            for held in (output, self._process.stdin, kept_from_forks(self._process.stdin.fileno())):
                self._open.enter_context(held)

    def said(self) -> str:
        """Returns the end of the process's output."""
        start = max(os.fstat(self._output.fileno()).st_size - _MOST_SAID, 0)
        return os.pread(self._output.fileno(), _MOST_SAID, start).decode(errors="replace").strip()

    async def wait(self, until: Callable[[], bool] = bool) -> int | None:
        """Returns the exit code, or None if `until` came true first."""
        while self._process.poll() is None and not until():
            await asyncio.sleep(0.02)
        return self._process.returncode

    async def release(self) -> None:
        """Tells the process to clean up, and waits. The clean-up goes on even if the wait is cancelled."""
        self._open.close()
        await self.wait()
