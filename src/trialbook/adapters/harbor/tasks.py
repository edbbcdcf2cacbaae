"""Finds and reads Harbor task folders, and says what in their `task.toml` trialbook cannot run."""

import hashlib
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from trialbook.grading.fingerprints import tree_digest
from trialbook.records.errors import TrialbookError
from trialbook.suite.mistakes import validated

Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Network = Literal["public", "no-network", "allowlist"]
Variables = dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], Annotated[str, Field(pattern=r"^[^\x00]*$")]]
_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MIB = {"K": 1 / 1024, "M": 1, "G": 1024}
#: Harbor's keys that change no outcome.
_IGNORED = {"schema_version", "version", "source", "artifacts", "multi_step_reward_strategy"}
_IGNORED |= {"environment.storage", "environment.storage_mb"}
_UNSUPPORTED = {
    "steps": "several steps",
    "environment.gpus": "a GPU",
    "environment.tpu": "a TPU",
    "environment.mcp_servers": "MCP servers",
    "environment.skills_dir": "skills",
    "environment.healthcheck": "a health check",
    "verifier.environment": "a separate verifier environment",
    "verifier.collect": "collect hooks",
    **{f"{table}.allowed_hosts": "a list of allowed hosts" for table in ("environment", "agent", "verifier")},
}
_IGNORED |= {"environment.gpu_types"}  # This key only narrows `gpus`, which is refused anyway.
# A canary line marks a benchmark's text in training data, and is not meant for the agent.
_CANARIES = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.I)
_DESCRIBES_IMAGE = re.compile(r"dockerfile|containerfile|(\w+-)?compose\.ya?ml", re.I)
#: The parts of a task. Anything else in its folder, such as `runs/`, is ignored.
_PARTS = ("task.toml", "instruction.md", "environment", "tests", "solution")
_UNSUPPORTED_FILES = {
    "environment/docker-compose.yaml": "Docker Compose",
    "environment/docker-compose.yml": "Docker Compose",
    **{f"{folder}.harborignore": "ignore rules" for folder in ("", "tests/", "solution/")},
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class _Package(BaseModel):
    name: str | None = None
    keywords: list[str] = []


class _Phase(_Table):
    user: str | int | None = None
    network_mode: Network | None = None

    @property
    def user_name(self) -> str | None:
        return None if self.user is None else str(self.user)


class _Agent(_Phase):
    timeout_sec: Amount | None = None


class _Verifier(_Phase):
    timeout_sec: Amount = 600.0
    env: Variables = {}
    environment_mode: Literal["shared", "separate"] = "shared"


class _Solution(_Table):
    env: Variables = {}


class _Environment(_Table):
    build_timeout_sec: Amount = 600.0
    docker_image: str | None = None
    os: str = "linux"
    cpus: Amount | None = None
    memory_mb: Annotated[int, Field(gt=0)] | None = None
    memory: Annotated[str, Field(pattern=r"^\s*\d+(\.\d+)?[KMGkmg]\s*$")] | None = None
    env: Variables = {}
    workdir: Annotated[str, Field(pattern=r"^/")] | None = None
    network_mode: Network | None = None
    allow_internet: bool = True

    @property
    def network(self) -> Network:
        return self.network_mode or ("public" if self.allow_internet else "no-network")

    @property
    def memory_mib(self) -> int | None:
        size = (self.memory or "").strip().upper()
        return self.memory_mb or (max(int(float(size[:-1]) * _MIB[size[-1]]), 1) if size else None)


class Settings(_Table):
    task: _Package = _Package()
    metadata: dict[str, Any] = {}
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    solution: _Solution = _Solution()
    environment: _Environment = _Environment()

    def _other_keys(self) -> Iterator[tuple[str, Any]]:
        for table in ("", "agent", "verifier", "solution", "environment"):
            for name, value in ((getattr(self, table) if table else self).model_extra or {}).items():
                yield f"{table}.{name}".lstrip("."), value

    def unknown_keys(self) -> list[str]:
        return [key for key, _ in self._other_keys() if key not in _UNSUPPORTED and key not in _IGNORED]

    def unsupported(self) -> Iterator[str]:
        for key, value in self._other_keys():
            if key in _UNSUPPORTED and (value or value == {}):
                yield f"{_UNSUPPORTED[key]} ({key})"
        if self.environment.os.lower() != "linux":
            yield f"{self.environment.os} (environment.os)"
        if self.environment.network == "allowlist":
            yield "an allowlist (environment.network_mode)"
        for table, phase in (("agent", self.agent), ("verifier", self.verifier)):
            if phase.network_mode not in (None, self.environment.network):
                yield f"a network that changes during the trial ({table}.network_mode)"
        if self.verifier.environment_mode == "separate":
            yield "a separate verifier environment (verifier.environment_mode)"
        for name, wanted in lacking(self.environment.env, {}):
            yield f"this machine's variable {wanted} for the agent to see (environment.env.{name})"


def passed_on(env: Mapping[str, str | None]) -> dict[str, str]:
    """Returns the variables that the user has allowed. A task gets no others from this machine."""
    values = {name: os.environ.get(name) if value is None else value for name, value in env.items()}
    return {name: value for name, value in values.items() if value is not None}


def lacking(env: Mapping[str, str], passed: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields the name and WANTED for each value `${WANTED}` whose variable is not passed on."""
    for name, value in env.items():
        if (asked := _HOST_VARIABLE.fullmatch(value)) and asked[2] is None and asked[1] not in passed:
            yield name, asked[1]


def filled(env: Mapping[str, str], passed: Mapping[str, str]) -> dict[str, str]:
    """Replaces each value `${NAME}` or `${NAME:-default}` with the variable that is passed on."""
    return {
        name: passed.get(asked[1], asked[2]) if (asked := _HOST_VARIABLE.fullmatch(value)) else value
        for name, value in env.items()
    }


@dataclass(frozen=True, slots=True)
class HarborTask:
    id: str
    folder: Path
    digest: str = ""
    prompt: str = ""
    settings: Settings = field(default_factory=Settings)
    #: The reasons why the task cannot run. They stop only a run that includes the task.
    faults: tuple[str, ...] = ()

    @property
    def has_dockerfile(self) -> bool:
        return (self.folder / "environment/Dockerfile").exists()

    @property
    def has_image(self) -> bool:
        return bool(self.settings.environment.docker_image) or self.has_dockerfile

    def script_faults(self, name: str) -> list[str]:
        try:
            with (self.folder / name).open("rb") as script:
                first = script.readline(4096)
        except OSError as error:
            return [f"{name}: {error.strerror}"]
        unreadable = first.endswith(b"\r\n") or first.startswith(b"\xef\xbb\xbf")
        return (
            [f"{name} has Windows line endings or a byte order mark, which no shell reads"]
            if unreadable
            else []
        )


def task_folders(path: Path) -> Iterator[Path]:
    """Yields the folder, or the task folders below it. Incomplete ones are included, to be refused later."""
    if (path / "task.toml").exists() or ((path / "instruction.md").exists() and (path / "tests").is_dir()):
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            inner = not child.is_symlink() or (child / "task.toml").exists()
            if inner and child.is_dir() and not child.name.startswith("."):
                yield from task_folders(child)


def read_tasks(path: Path) -> list[HarborTask]:
    try:
        folders = list(task_folders(path))
        tasks = [_read(folder) for folder in folders]
    except OSError as error:
        raise TrialbookError(f"cannot read {error.filename}: {error.strerror}.") from error
    if not tasks:
        raise TrialbookError(f"there is no Harbor task in {path}. A task's folder holds a task.toml.")
    uses = Counter(task.id for task in tasks)
    return [
        task if uses[task.id] == 1 else replace(task, id=folder.relative_to(path).as_posix())
        for task, folder in zip(tasks, folders, strict=True)
    ]


def _read(found: Path) -> HarborTask:
    folder = found.resolve()
    task = HarborTask(found.name if found.is_symlink() else folder.name, folder)
    if link := next(_stray_links(folder), None):
        return replace(task, faults=(f"{link.relative_to(folder)} is a link that leaves the task, or loops",))
    digests = "".join(tree_digest(folder / part) for part in _PARTS)
    task, file = replace(task, digest=hashlib.sha256(digests.encode()).hexdigest()[:16]), "task.toml"
    try:
        settings = validated(Settings, tomllib.loads(_text(folder / file)), lambda _: "task.toml")
        task = replace(task, id=(settings.task.name or "").strip() or task.id, settings=settings)
        files = [f"{what} ({name})" for name, what in _UNSUPPORTED_FILES.items() if (folder / name).exists()]
        if needs := [*settings.unsupported(), *files]:
            return replace(task, faults=(f"trialbook does not support {', '.join(needs)}",))
        file = "instruction.md"
        prompt = _CANARIES.sub("", _text(folder / file))
    except TrialbookError as error:
        return replace(
            task, faults=(" ".join(str(error).removeprefix("the suite has ").split()).rstrip("."),)
        )
    except (OSError, ValueError, RecursionError) as error:
        return replace(task, faults=(f"{file}: {getattr(error, 'strerror', error)}",))
    if not prompt.strip():
        return replace(task, faults=("instruction.md is empty",))
    return replace(task, prompt=prompt, faults=(*task.script_faults("tests/test.sh"), *_misplaced(task)))


def _misplaced(task: HarborTask) -> Iterator[str]:
    """Reports an image's file in the wrong place.

    The task would otherwise run without its image, and fail.
    """
    for path in (
        () if task.has_image else sorted([*task.folder.glob("*"), *task.folder.glob("environment/*")])
    ):
        if _DESCRIBES_IMAGE.match(path.name):
            yield f"it has {path.relative_to(task.folder)}, but an image is built from environment/Dockerfile"


def _text(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError("this is not UTF-8 text. Save it as that")
    return text


def _stray_links(folder: Path) -> Iterator[Path]:
    """Yields links that leave the task, which could copy this machine's files into it.

    The folder of an image's build is skipped, because a build follows no links.
    """
    built = (folder / "environment/Dockerfile").exists()
    for part in _PARTS:
        top = folder / part
        for path in (top, *([] if built and part == "environment" else top.rglob("*"))):
            if path.is_symlink():
                real = path.resolve() if path.exists() else Path("/")
                if not real.is_relative_to(folder) or path.is_relative_to(real):
                    yield path
