"""Ready-made suites, with the user's own agent in place of their baselines."""

import itertools
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from trialbook.records.errors import TrialbookError
from trialbook.records.registry import AGENTS as AGENT_KINDS
from trialbook.starters.catalogue import starter_suite
from trialbook.suite.endpoints import VENDORS
from trialbook.suite.loading import MAX_SUITE_MIB
from trialbook.suite.values import reference_name
from trialbook.suite.yaml_file import YamlFile

#: What `--agent` takes, a function, or the mapping that stands under a system's `agent`.
AgentName = str | Callable[..., Any] | Mapping[str, Any]

#: These keys define a ready-made suite's tasks, so the user may not replace them.
_FIXED_KEYS = ("tasks", "tools", "setup", "teardown")


def starter(
    name: str,
    agent: AgentName | None = None,
    *,
    seed: int | str = 0,
    model: str | None = None,
    effort: str | None = None,
    endpoint: str | None = None,
    key_env: str | None = None,
) -> dict[str, Any]:
    """A starter suite as a dict for `run`: `errands`, `engineering` or `professional`.

    Its system is `agent`, or without one its baselines. A seed of your own gives tasks that nobody has seen.
    """
    settings = {"model": model, "effort": effort, "endpoint": endpoint, "key_env": key_env}
    return with_agents(starter_suite(name, seed), [] if agent is None else [agent], settings)


def harbor(
    path: str | PathLike[str],
    agent: AgentName | list[AgentName],
    *,
    model: str | None = None,
    effort: str | None = None,
    endpoint: str | None = None,
    key_env: str | None = None,
    **keys: Any,
) -> dict[str, Any]:
    """A Harbor task folder, or a folder of them, as a dict for `run`.

    `agent` is one agent or a list, and may be "oracle" or "nop". `keys` are the suite's, such as `trials`.
    """
    from trialbook.adapters.harbor.suite import AGENTS, harbor_suite

    if fixed := [key for key in _FIXED_KEYS if key in keys]:
        raise TrialbookError(f"a ready-made suite has its own {fixed[0]}. Remove it.")
    named = agent if isinstance(agent, list) else [agent]
    agents = [AGENTS.get(name, name) if isinstance(name, str) else name for name in named]
    settings = {"model": model, "effort": effort, "endpoint": endpoint, "key_env": key_env}
    chosen = with_agents(keys, agents, settings)
    if not (chosen.get("systems") or chosen.get("matrix")):
        raise TrialbookError(
            f"{path} holds Harbor tasks, which name no system. Add --agent: your own, `oracle` or `nop`."
        )
    folder = Path(path)
    return harbor_suite(folder.parent if folder.name == "task.toml" else folder, chosen)


def with_agents(
    suite: dict[str, Any], agents: Iterable[AgentName], settings: Mapping[str, str | None]
) -> dict[str, Any]:
    """`settings` hold for each agent: `model`, `effort`, `endpoint` and `key_env`."""
    given = {name: value for name, value in settings.items() if value is not None}
    systems: list[Any] = []
    changes: dict[str, Any] = {}
    for agent in agents:
        if isinstance(agent, str) and agent.endswith((".yaml", ".yml")) and " " not in agent:
            changes |= _settings_file(Path(agent))
            systems += changes.pop("systems", [])
        else:
            systems.append(_named_apart(_system(agent, given), systems))
    if not systems and not changes:
        if given:
            raise TrialbookError(f"--{next(iter(given)).replace('_', '-')} describes an agent. Add --agent.")
        return suite
    return {**suite, **changes, "systems": systems}


def _named_apart(system: dict[str, Any], others: list[Any]) -> dict[str, Any]:
    """Numbers a name that is taken, because no flag lets the user rename the system."""
    taken = [other.get("name") for other in others if isinstance(other, dict)]
    names = (system["name"] + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
    return {**system, "name": next(name for name in names if name not in taken)}


def _settings_file(path: Path) -> dict[str, Any]:
    file = YamlFile(path, MAX_SUITE_MIB)
    if not isinstance(file.value, dict) or not isinstance(file.value.get("systems", []), list):
        raise TrialbookError(f"{path}:1: this must be a mapping with a list of `systems`, or a `matrix`.")
    if fixed := [key for key in _FIXED_KEYS if key in file.value]:
        raise TrialbookError(
            f"{file.where((fixed[0],))}: a ready-made suite has its own {fixed[0]}. Remove it."
        )
    return file.value


def _system(agent: AgentName, given: Mapping[str, str]) -> dict[str, Any]:
    name, spec = _agent(agent)
    if isinstance(agent, str):
        if "harness" in spec and not {"model", "endpoint"} <= given.keys():
            raise TrialbookError(f"--agent {agent} needs --model NAME and --endpoint VENDOR:URL.")
        if spec.keys() & {"openai", "anthropic"} and "model" not in given:
            raise TrialbookError(f"--agent {agent.partition(':')[0]}:URL needs --model NAME.")
    system: dict[str, Any] = {key: given[key] for key in ("model", "effort") if key in given}
    key = {"key_env": given["key_env"]} if "key_env" in given else {}
    if "endpoint" in given:
        vendor, _, url = given["endpoint"].partition(":")
        if vendor not in VENDORS:
            raise TrialbookError(f"--endpoint is written {', '.join(f'{v}:URL' for v in VENDORS)}.")
        system["endpoint"], key = {vendor: url, **key}, {}
    label = "+".join(filter(None, (given.get("model"), name, given.get("effort"))))
    return {"name": label, "agent": {**spec, **key}, **system}


def _agent(agent: AgentName) -> tuple[str, Mapping[str, Any]]:
    """A name for the agent, and the mapping that goes under a system's `agent`."""
    if isinstance(agent, Mapping):
        return "agent", agent
    if not isinstance(agent, str):
        return reference_name(agent).replace(":", ".").rpartition(".")[2], {"python": agent}
    if not agent.strip():
        raise TrialbookError("--agent is empty. Give module:function, a URL or a command.")
    kind, _, rest = agent.partition(":")
    if kind in ("http", "https"):
        return re.sub(r"^//(.*@)?|[/?].*", "", rest), {"http": agent}
    if kind in ("openai", "anthropic") and "://" in rest:
        return "loop", {kind: rest}
    if agent in AGENT_KINDS["harness"].presets:
        return agent, {"harness": agent}
    if re.fullmatch(r"[\w./]+:[\w.]+", agent):
        return agent, {"python": agent}
    try:
        words = shlex.split(agent)
    except ValueError as error:
        raise TrialbookError(f"--agent: cannot split the command into words: {error}.") from error
    return " ".join(Path(word).name for word in words[:2] if not word.startswith(("-", "{"))), {
        "command": words
    }
