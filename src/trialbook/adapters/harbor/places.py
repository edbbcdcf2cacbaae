"""Where a task runs: in a container of its image, or without one in bubblewrap."""

import asyncio
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trialbook.adapters.harbor.folders import HarborTask
from trialbook.adapters.harbor.settings import filled
from trialbook.isolation.sandbox.bubblewrap import Bubblewrap, find_bubblewrap, is_system
from trialbook.isolation.sandbox.container import Container
from trialbook.isolation.sandbox.environment import Blueprint, Environment
from trialbook.isolation.sandbox.imageless import Imageless
from trialbook.isolation.sandbox.podman import Podman, find_podman
from trialbook.records.errors import InfraError, TrialbookError

_OUTPUTS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")


class Places:
    def __init__(self, top: Path, offline: bool) -> None:
        self._top, self._offline = top, offline
        #: By task, its image or why there is none. One build serves all of its trials.
        self._images: dict[str, str | InfraError] = {}
        self._building: dict[tuple[str, asyncio.AbstractEventLoop], asyncio.Lock] = {}

    @functools.cached_property
    def _podman(self) -> Podman | str:
        return find_podman()

    def faults_of(self, task: HarborTask) -> Iterator[str]:
        """Raises TrialbookError for what many tasks lack alike."""
        settings = task.settings
        if task.has_image:
            if isinstance(self._podman, str):
                raise TrialbookError(
                    f"tasks with an image need podman on Linux, but {self._podman}. "
                    "On Debian or Ubuntu: apt install podman runc."
                )
            for what, limit in (
                ("cpu", settings.environment.cpus),
                ("memory", settings.environment.memory_mib),
            ):
                if limit and what not in self._podman.controllers:
                    yield f"it limits {what}, and podman has no such cgroup controller for this user"
            return
        if isinstance(found := find_bubblewrap(), str):
            raise TrialbookError(f"tasks without an image need bubblewrap, but {found}.")
        if {settings.agent.user_name, settings.verifier.user_name} - {None, "root", "0"}:
            yield "it names a user, and has no image to hold one"
        if (workdir := Path(settings.environment.workdir or "/app")) == Path("/") or is_system(workdir):
            yield f"it has no image, and so cannot write in {workdir} (environment.workdir)"

    async def environment(self, task: HarborTask, mounts: Sequence[Path]) -> Environment:
        settings, given = task.settings.environment, task.folder / "environment"
        blueprint = Blueprint(
            env=filled(settings.env, {}),
            workdir=settings.workdir,
            user=task.settings.agent.user_name,
            network=settings.network == "public" and not self._offline,
            cpus=settings.cpus,
            memory_mib=settings.memory_mib,
            files=given if given.is_dir() and not task.has_dockerfile else None,
            mounts=mounts,
            outputs=_OUTPUTS,
        )
        if not task.has_image:
            bubblewrap = find_bubblewrap()
            assert isinstance(bubblewrap, Bubblewrap)
            return Imageless(bubblewrap, blueprint, [self._top, task.folder])
        assert isinstance(self._podman, Podman)
        async with self._building.setdefault((task.id, asyncio.get_running_loop()), asyncio.Lock()):
            if task.id not in self._images:
                self._images[task.id] = await self._image(self._podman, task)
        if isinstance(image := self._images[task.id], InfraError):
            raise InfraError(str(image))
        return Container(self._podman, image, blueprint)

    async def _image(self, podman: Podman, task: HarborTask) -> str | InfraError:
        settings = task.settings.environment
        name = re.sub(r"[^a-z0-9]+", "-", f"task-{task.id.lower()}")[:100].strip("-")
        tag = f"localhost/trialbook/{name}:{task.digest}"
        try:
            async with asyncio.timeout(settings.build_timeout_sec):
                if settings.docker_image:
                    return await podman.fetch(settings.docker_image, self._offline)
                await podman.build(task.folder / "environment", tag, self._offline)
        except TimeoutError:
            return InfraError(f"the image was not ready within {settings.build_timeout_sec:g} s")
        except InfraError as error:
            return error
        return tag
