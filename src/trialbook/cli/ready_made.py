"""The flags that put the user's agent into a ready-made suite."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from trialbook.cli.flags import as_words
from trialbook.records.errors import TrialbookError

if TYPE_CHECKING:
    from trialbook.suite.loading import SuiteSource


@dataclass(frozen=True)
class ReadyMadeFlags:
    agent: Annotated[
        list[str] | None,
        Option(
            metavar="AGENT",
            help="For a ready-made suite: module:function, a URL, openai:URL, anthropic:URL, a harness's "
            "name, a quoted command, or a YAML file of systems. For Harbor tasks also oracle or nop. "
            "Repeatable.",
        ),
    ] = None
    model: Annotated[str | None, Option(metavar="NAME", help="The model of --agent.")] = None
    effort: Annotated[str | None, Option(metavar="LEVEL", help="Its effort level.")] = None
    endpoint: Annotated[
        str | None, Option(metavar="VENDOR:URL", help="The endpoint that the gateway meters for --agent.")
    ] = None
    key_env: Annotated[str | None, Option(metavar="NAME", help="The variable that holds its key.")] = None
    seed: Annotated[
        str | None, Option(metavar="TEXT", help="A starter suite's seed. A private one gives unseen tasks.")
    ] = None

    def suite(self, name: str) -> "SuiteSource":
        settings = {key: getattr(self, key) for key in ("model", "effort", "endpoint", "key_env")}
        if name.startswith("starter:"):
            from trialbook.api.starter import with_agents
            from trialbook.starters.catalogue import starter_suite

            suite = starter_suite(name.removeprefix("starter:"), self.seed or 0)
            return with_agents(suite, self.agent or (), settings)
        if self._names_harbor_tasks(Path(name)):
            from trialbook.api.starter import harbor

            if self.seed is not None:
                raise TrialbookError("--seed is for suites such as starter:errands. Harbor tasks have none.")
            return harbor(name, [*(self.agent or ())], **settings)
        if words := as_words(self):
            if not (name.endswith((".yaml", ".yml")) or os.path.exists(name)):  # noqa: PTH110
                raise TrialbookError(f"{name}: there is no such file or folder.")
            raise TrialbookError(
                f"{words[0]} is for suites such as starter:errands, and for Harbor tasks. "
                f"{name} names its own systems."
            )
        return name

    def _names_harbor_tasks(self, path: Path) -> bool:
        if not os.path.isdir(path):  # noqa: PTH112
            return path.name == "task.toml"
        found = (file for depth in range(3) for file in path.glob(f"{'*/' * depth}task.toml"))
        # Only a suite runs without an agent, and only tasks take one.
        if (path / "suite.yaml").exists():
            return bool(self.agent) and any(found)
        return bool(self.agent) or any(found)
