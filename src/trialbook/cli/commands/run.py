"""`trialbook run`. Most of its flags are made from the fields of `RunOptions`."""

import dataclasses
import os
import shlex
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, get_args

from typer import Argument, Option

from trialbook.cli.counting import share
from trialbook.cli.flags import Json, as_words, given_in
from trialbook.cli.output import Exit, emit, say
from trialbook.cli.running import run_to_the_end, stdout_reserved
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import BENCHMARKS
from trialbook.reporting.translation import _
from trialbook.runner.options import FLAGS, FilePath, Names, RunOptions, flag_name

if TYPE_CHECKING:
    from trialbook.api.run import Run
    from trialbook.suite.loading import SuiteSource

#: Typer's types for the options that accept several types in Python.
_FLAG_TYPES: dict[Any, Any] = {Names: list[str] | None, FilePath | None: Path | None}

_agent_flag = partial(Option, rich_help_panel="Your agent in a ready-made suite")


def _as_flag(option: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
    """The name, the annotation and the default with which typer makes a flag of this option."""
    flag, kind = FLAGS[option.name], get_args(option.type)[0]
    described = Option(
        flag_name(option.name),
        metavar=flag.metavar,
        help=flag.help,
        parser=share if flag.share else None,
        rich_help_panel=flag.group,
    )
    default = None if kind == Names else option.default
    return option.name, Annotated[_FLAG_TYPES.get(kind, kind), described], default


RunFlags = dataclasses.make_dataclass("RunFlags", map(_as_flag, dataclasses.fields(RunOptions)))


@dataclass(frozen=True)
class ReadyMadeFlags:
    """The flags that put the user's agent into a starter suite or a folder of Harbor tasks."""

    agent: Annotated[
        list[str] | None,
        _agent_flag(
            metavar="AGENT",
            help="For a ready-made suite: module:function, a URL, openai:URL, anthropic:URL, a harness's "
            "name, a quoted command, or a YAML file of systems. For Harbor tasks and tau2:DOMAIN also "
            "oracle or nop. Repeatable.",
        ),
    ] = None
    model: Annotated[str | None, _agent_flag(metavar="NAME", help="The model of --agent.")] = None
    effort: Annotated[str | None, _agent_flag(metavar="LEVEL", help="Its effort level.")] = None
    endpoint: Annotated[
        str | None,
        _agent_flag(metavar="VENDOR:URL", help="The endpoint that the gateway meters for --agent."),
    ] = None
    key_env: Annotated[str | None, _agent_flag(metavar="NAME", help="The variable that holds its key.")] = (
        None
    )
    seed: Annotated[
        str | None,
        _agent_flag(metavar="TEXT", help="A starter suite's seed. A private one gives unseen tasks."),
    ] = None
    user_model: Annotated[
        str | None,
        _agent_flag(metavar="VENDOR/NAME", help="The model that plays the user of tau2:DOMAIN."),
    ] = None

    def suite(self, name: str, validate: bool = False) -> "SuiteSource":
        # A validation brings its own systems, so any agent can stand in until then.
        agents = self.agent or (["nop"] if validate else [])
        settings = {key: getattr(self, key) for key in ("model", "effort", "endpoint", "key_env")}
        if self.user_model is not None and not name.startswith("tau2:"):
            raise TrialbookError("--user-model is for tau2:DOMAIN. A suite file has the key `user_model`.")
        if name.startswith("starter:"):
            from trialbook.api.starter import with_agents
            from trialbook.starters.catalogue import starter_suite

            suite = starter_suite(name.removeprefix("starter:"), self.seed or 0)
            return with_agents(suite, self.agent or (), settings)
        if (benchmark := name.partition(":"))[0] in BENCHMARKS and benchmark[1]:
            from trialbook.api.starter import with_agents

            if self.seed is not None or not agents:
                raise TrialbookError(f"{name} names no system and has no seed. Give it --agent.")
            suite = with_agents({"tasks": {benchmark[0]: benchmark[2]}}, agents, settings)
            return suite if self.user_model is None else {**suite, "user_model": self.user_model}
        if self._names_harbor_tasks(Path(name)):
            from trialbook.api.starter import harbor

            if self.seed is not None:
                raise TrialbookError("--seed is for suites such as starter:errands. Harbor tasks have none.")
            return harbor(name, [*agents], **settings)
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
        # A folder that has both is read as Harbor tasks only with --agent, which a suite file cannot take.
        if (path / "suite.yaml").exists():
            return bool(self.agent) and any(found)
        return bool(self.agent) or any(found)


def command(
    flags: RunFlags,  # type: ignore[valid-type]
    ready_made: ReadyMadeFlags,
    suite: Annotated[
        str,
        Argument(
            metavar="SUITE",
            help="A YAML file, a folder of Harbor tasks, tau2:DOMAIN, inspect:TASK, or starter:errands, "
            "starter:engineering or starter:professional.",
        ),
    ] = "suite.yaml",
    dry: Annotated[
        bool, Option("--dry-run", help="Show the trials and their likely cost, and run none.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a suite, grade and store its trials, and score them.

    \b
    Examples:
      trialbook run suite.yaml --task 'refund-*' --trials 5
      trialbook run suite.yaml --until decided --margin 3%
      trialbook run starter:engineering --agent my_agent:solve
      trialbook run suite.yaml --workers 4
      trialbook run suite.yaml --validate
    """
    given = given_in(flags)
    source = ready_made.suite(suite, given.get("validate", False))
    if dry:
        from trialbook.api.dry_run import dry_run

        with stdout_reserved():
            forecast = dry_run(source, **given)
        emit(forecast, as_json)
        return
    run = run_to_the_end(source, as_json, ["run", suite, *as_words(ready_made)], RunOptions(**given))
    emit(run, as_json)
    if given.get("validate"):
        _end_validation(run)
    say(_("To see why it fails: {command}", command=shlex.join(["trialbook", "diagnose", str(run.book)])))


def _end_validation(run: "Run") -> NoReturn:
    from trialbook.api.run import Validation

    assert isinstance(run, Validation)
    words = ["trialbook", "show", str(run.book), "--task", next(iter(run.faulty + run.unvalidated), "ID")]
    say(_("To see a task's trials: {command}", command=shlex.join(words)))
    sys.exit(Exit.CHECK_FAILED if run.faulty else Exit.STOPPED_EARLY if run.unvalidated else 0)
