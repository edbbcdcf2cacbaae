"""Brings files, programs and the gateway from this machine into a container."""

import asyncio
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from trialbook.isolation.output import Log
from trialbook.isolation.process import run_process
from trialbook.isolation.sandbox.bubblewrap import Door, is_system, relay_words
from trialbook.isolation.sandbox.needs import shebang_of
from trialbook.isolation.sandbox.podman import Podman
from trialbook.records.errors import InfraError


def name_inside(program: str) -> str:
    """A program of this machine's system stands for the image's program of that name."""
    path = Path(program)
    if not (path.is_absolute() and os.path.exists(path)):  # noqa: PTH110
        return program
    real = path.resolve()
    if "node_modules" in real.parts:
        return str(real)
    return path.name if is_system(real) else program


def with_own_node(words: Sequence[str]) -> list[str]:
    """An npm package's program keeps the Node.js that the user installed, since another may be too old."""
    program = Path(words[0])
    packaged = program.is_absolute() and "node_modules" in program.resolve().parts
    node = shutil.which("node") if packaged and shebang_of(program)[-1:] == ["node"] else None
    return [node, str(program.resolve()), *words[1:]] if node and not is_system(Path(node)) else [*words]


def volumes(mounts: Iterable[Path]) -> list[str]:
    """The system's folders stay the image's own. Of what npm put there, only the package named comes in."""
    shown = {path for path in mounts if not is_system(path) and not is_system(path.resolve())}
    shown |= {_package_of(real) for path in mounts if is_system(real := path.resolve())} - {Path()}
    outer = (path for path in sorted(shown) if path.exists() and shown.isdisjoint(path.parents))
    return [f"--volume={path}:{path}:ro" for path in outer]


def _package_of(file: Path) -> Path:
    if "node_modules" not in file.parts[:-1]:
        return Path()
    at = file.parts.index("node_modules") + 1
    return Path(*file.parts[: at + (2 if file.parts[at].startswith("@") else 1)])


async def copy_in(podman: Podman, container: str, sources: Mapping[str, Path], for_all: bool) -> None:
    """Files and folders, by their paths inside."""

    def opened(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.mode |= 0o777 if for_all else 0
        return entry

    def copy() -> "subprocess.CompletedProcess[bytes]":
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
                for inside, source in sources.items():
                    archive.add(source, inside, filter=opened)
            file.seek(0)
            return subprocess.run(
                [*podman.words, "cp", "-", f"{container}:/"], stdin=file, capture_output=True
            )

    if sources and (done := await asyncio.to_thread(copy)).returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise InfraError(f"{', '.join(sources)} could not be copied into the container: {said}")


@asynccontextmanager
async def open_door(door: Door, process: int, rootless: bool) -> AsyncIterator[None]:
    """The relay runs on this machine, in the network of `process`, so the image needs no Python."""
    entering = ["nsenter", f"--target={process}", "--net"]
    entering += ["--user", "--preserve-credentials"] if rootless else []
    listening: asyncio.Future[Any] = asyncio.Future()
    with Path(os.devnull).open("wb") as status:
        relay = asyncio.ensure_future(
            run_process(
                [*entering, *relay_words(status.fileno(), door), "sh", "-c", "echo; exec sleep 1000000000"],
                folder=Path("/"),
                stdin="",
                log=Log(),
                most_bytes=2**30,
                on_output=listening.set_result,
                pass_fds=[status.fileno()],
            )
        )
        try:
            await asyncio.wait([relay, listening], return_when=asyncio.FIRST_COMPLETED)
            if relay.done():
                raise OSError(f"the gateway cannot be brought into the container: {relay.result().complaint}")
            yield
        finally:
            relay.cancel()
            await asyncio.wait([relay])
