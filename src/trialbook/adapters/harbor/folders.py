"""Finds Harbor task folders, and reads each."""

import hashlib
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from trialbook.adapters.harbor.settings import Settings
from trialbook.grading.identity import tree_digest
from trialbook.records.errors import TrialbookError
from trialbook.suite.mistakes import validated

# Such a line marks a benchmark's text in training data, and is not meant for the agent.
_CANARIES = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.I)
_DESCRIBES_IMAGE = re.compile(r"dockerfile|containerfile|(\w+-)?compose\.ya?ml", re.I)
#: Whatever else lies in the folder, such as `runs/`, is no part of the task.
_PARTS = ("task.toml", "instruction.md", "environment", "tests", "solution")
_UNSUPPORTED_FILES = {
    "environment/docker-compose.yaml": "Docker Compose",
    "environment/docker-compose.yml": "Docker Compose",
    **{f"{folder}.harborignore": "ignore rules" for folder in ("", "tests/", "solution/")},
}


@dataclass(frozen=True, slots=True)
class HarborTask:
    id: str
    folder: Path
    digest: str = ""
    prompt: str = ""
    settings: Settings = field(default_factory=Settings)
    #: Why it cannot run. That stops only a run that includes it.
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
        spoilt = first.endswith(b"\r\n") or first.startswith(b"\xef\xbb\xbf")
        return (
            [f"{name} has Windows line endings or a byte order mark, which no shell reads"] if spoilt else []
        )


def task_folders(path: Path) -> Iterator[Path]:
    """The folder itself, or those below it. One that lacks half of a task is found too, to be refused."""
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
    """Such a task would be taken for one that needs no image, and fail for want of its programs."""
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
    """Such a link would copy this machine's files to someone else's task. A build follows no link."""
    built = (folder / "environment/Dockerfile").exists()
    for part in _PARTS:
        top = folder / part
        for path in (top, *([] if built and part == "environment" else top.rglob("*"))):
            if path.is_symlink():
                real = path.resolve() if path.exists() else Path("/")
                if not real.is_relative_to(folder) or path.is_relative_to(real):
                    yield path
