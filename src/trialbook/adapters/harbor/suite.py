"""Harbor task folders as a suite."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trialbook.adapters.columns import as_label, columns_of
from trialbook.adapters.harbor.setup import Setup
from trialbook.adapters.harbor.tasks import HarborTask, read_tasks
from trialbook.adapters.harbor.trials import nop, oracle, remove, verify
from trialbook.records.errors import TrialbookError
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


def _longest_wait(task: HarborTask) -> float:
    """The longest that the environment or one step may take to be ready, or a verifier to run."""
    environment, verifier = task.settings.environment, task.settings.verifier
    checks = [environment.healthcheck, *(step.healthcheck for step in task.steps)]
    healthy = max((check.longest for check in checks if check), default=0)
    return max(environment.build_timeout_sec + healthy, verifier.timeout_sec)


def _spec(task: HarborTask) -> dict[str, Any]:
    settings = task.settings
    tags = settings.metadata.get("tags", [])
    tags = [*(tags if isinstance(tags, list) else [tags]), *settings.task.keywords]
    columns = dict(columns_of({key: value for key, value in settings.metadata.items() if key != "tags"}))
    spec = {
        "id": task.id,
        "prompt": task.prompt or "(no instruction)",
        # The digest lets a resumed run notice a change in the task's folder.
        "data": {"digest": task.digest},
        "criteria": [{"id": "verifier", "python": verify}],
        "reference": None if any(task.solution_faults()) else oracle,
        "timeout": settings.agent.timeout_sec,
        "grader_timeout": _longest_wait(task) + _SPARE_SECONDS,
        "domain": columns.get("category") or columns.get("metadata_domain"),
        "tags": list(dict.fromkeys(filter(None, map(as_label, tags)))),
        "columns": columns,
    }
    return {key: value for key, value in spec.items() if value}
