"""Harbor task folders as a suite."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from trialbook.adapters.harbor.setup import Setup
from trialbook.adapters.harbor.tasks import HarborTask, read_tasks
from trialbook.adapters.harbor.trials import nop, oracle, remove, verify
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import RESERVED_COLUMNS
from trialbook.suite.mistakes import validated
from trialbook.suite.sandbox import SandboxSpec

#: Harbor's two agents that need no model.
AGENTS: dict[str, Callable[..., Any]] = {"oracle": oracle, "nop": nop}
#: Harbor sets no limit where task.toml has none, and an agent that hangs would then hold the run for ever.
_AGENT_SECONDS = 3600
#: The extra time that is allowed for starting a container and copying files.
_SPARE_SECONDS = 300
_SANDBOX_KEYS = {"network", "env", "mounts"}


def harbor_suite(path: Path, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Builds the suite as a mapping. `chosen` holds the user's systems and settings."""
    tasks, given = read_tasks(path), chosen.get("sandbox", {})
    if not isinstance(given, Mapping) or given.keys() - _SANDBOX_KEYS or "mcp" in chosen:
        raise TrialbookError(
            "a Harbor task describes its own environment. Leave out `mcp`, and give `sandbox` only "
            "`network`, `env` and `mounts`."
        )
    sandbox = validated(SandboxSpec, given, lambda _: "sandbox")
    if any(mount.writable for mount in sandbox.mounts):
        raise TrialbookError("a Harbor task's mounts are read-only. Remove `writable`.")
    return {
        "name": path.resolve().name or "harbor",
        "timeout": _AGENT_SECONDS,
        "concurrency": 4,
        **chosen,
        "tools": ["shell"],
        "sandbox": {**given, "mode": "off"},
        "setup": Setup(path, tasks, sandbox, offline="network" in given and not sandbox.network),
        "teardown": remove,
        "tasks": [_spec(task) for task in tasks],
    }


def _spec(task: HarborTask) -> dict[str, Any]:
    settings = task.settings
    tags = settings.metadata.get("tags", [])
    tags = [*(tags if isinstance(tags, list) else [tags]), *settings.task.keywords]
    columns = dict(_columns({key: value for key, value in settings.metadata.items() if key != "tags"}))
    longest = max(settings.environment.build_timeout_sec, settings.verifier.timeout_sec)
    spec = {
        "id": task.id,
        "prompt": task.prompt or "(no instruction)",
        # The digest lets a resumed run notice a change in the task's folder.
        "data": {"digest": task.digest},
        "criteria": [{"id": "verifier", "python": verify}],
        "timeout": settings.agent.timeout_sec,
        "grader_timeout": longest + _SPARE_SECONDS,
        "domain": columns.get("category") or columns.get("metadata_domain"),
        "tags": list(dict.fromkeys(filter(None, map(_label, tags)))),
        "columns": columns,
    }
    return {key: value for key, value in spec.items() if value}


def _columns(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        name = prefix + _label(key)
        if isinstance(value, Mapping):
            yield from _columns(value, f"{name}_")
        elif name and (label := _label(value)):
            yield f"metadata_{name}" if name in RESERVED_COLUMNS else name, label


def _label(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_label, value))
    return str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
