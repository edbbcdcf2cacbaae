"""The `podman` command, and the images that it builds."""

import json
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from trialbook.isolation.output import Log
from trialbook.isolation.process import Finished, run_process
from trialbook.isolation.sandbox.keeper import Keeper
from trialbook.records.errors import InfraError

_BUILDER = Path(__file__).with_name("builder.py")
_USUAL_OPEN_FILES = 2**20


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
        keeper = Keeper([sys.executable, "-P", str(_BUILDER), *words])
        try:
            if await keeper.wait():
                raise InfraError(f"the image could not be built: {keeper.said()}")
        finally:
            await keeper.release()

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
