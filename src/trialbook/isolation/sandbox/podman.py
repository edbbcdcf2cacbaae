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
#: A process with such a variable is killed with the run.
_RUNS_MARK = "TRIALBOOK_RUN_"


@dataclass(frozen=True, slots=True)
class Podman:
    #: The program, and the options that come before a command.
    words: tuple[str, ...]
    rootless: bool
    #: What it can limit here, such as `cpu` and `memory`.
    controllers: frozenset[str]

    async def call(self, *words: str) -> Finished:
        return await run_process(
            [*self.words, *words], folder=Path("/"), stdin="", log=Log(), most_bytes=2**28
        )

    async def must(self, *words: str) -> str:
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
        """The name under which the image is here."""
        for name in (image, full_name(image)):
            if (await self.call("image", "exists", "--", name)).code == 0:
                return name
        if offline:
            raise InfraError(f"the image {image} is not on this machine, and the network is off")
        await self.must("pull", "--quiet", "--", name)
        return name


def full_name(image: str) -> str:
    """A name without a registry means Docker Hub to Docker, and often nothing to podman."""
    first, slash, _ = image.partition("/")
    return image if slash and (first == "localhost" or "." in first or ":" in first) else f"docker.io/{image}"


def ulimits() -> list[str]:
    """Podman asks for more than some machines allow, and its containers then fail to start."""
    words = []
    for name, kind, usual in (
        ("nofile", resource.RLIMIT_NOFILE, _USUAL_OPEN_FILES),
        ("nproc", resource.RLIMIT_NPROC, int(Path("/proc/sys/kernel/pid_max").read_text())),
    ):
        limit = hard if 0 <= (hard := resource.getrlimit(kind)[1]) < usual else usual
        words.append(f"--ulimit={name}={limit}:{limit}")
    return words


def find_podman() -> Podman | str:
    """Or else why there is none."""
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
        """The end of its output."""
        start = max(os.fstat(self._output.fileno()).st_size - _MOST_SAID, 0)
        return os.pread(self._output.fileno(), _MOST_SAID, start).decode(errors="replace").strip()

    async def wait(self, until: Callable[[], bool] = bool) -> int | None:
        """Its exit code, or None where `until` came true first."""
        while self._process.poll() is None and not until():
            await asyncio.sleep(0.02)
        return self._process.returncode

    async def release(self) -> None:
        """It cleans up even if this wait is cancelled."""
        self._open.close()
        await self.wait()
