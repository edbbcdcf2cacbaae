"""A task's `task.toml`, and what in it trialbook cannot run."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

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
_IGNORED |= {"environment.gpu_types"}  # It only narrows `gpus`.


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
    """Someone else's task gets only those of this machine's variables that the user names."""
    values = {name: os.environ.get(name) if value is None else value for name, value in env.items()}
    return {name: value for name, value in values.items() if value is not None}


def lacking(env: Mapping[str, str], passed: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each name whose value is `${WANTED}`, and that variable, where it is not passed on."""
    for name, value in env.items():
        if (asked := _HOST_VARIABLE.fullmatch(value)) and asked[2] is None and asked[1] not in passed:
            yield name, asked[1]


def filled(env: Mapping[str, str], passed: Mapping[str, str]) -> dict[str, str]:
    return {
        name: passed.get(asked[1], asked[2]) if (asked := _HOST_VARIABLE.fullmatch(value)) else value
        for name, value in env.items()
    }
