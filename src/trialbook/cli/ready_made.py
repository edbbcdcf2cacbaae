"""The flags that put the user's agent into a ready-made suite."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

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
            "name, a quoted command, or a YAML file of systems. Repeatable.",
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

    def words(self) -> list[str]:
        """The flags as they were given."""
        values = {name: value if isinstance(value, list) else [value] for name, value in asdict(self).items()}
        return [
            word
            for name, listed in values.items()
            for value in listed
            if value is not None
            for word in (f"--{name.replace('_', '-')}", value)
        ]

    def suite(self, name: str) -> "SuiteSource":
        if not name.startswith("starter:"):
            if words := self.words():
                raise TrialbookError(
                    f"{words[0]} is for suites such as starter:errands. {name} names its own systems."
                )
            return name
        from trialbook.api.starting import with_agents
        from trialbook.starters.catalogue import starter_suite

        settings = {key: getattr(self, key) for key in ("model", "effort", "endpoint", "key_env")}
        return with_agents(
            starter_suite(name.removeprefix("starter:"), self.seed or 0), self.agent or (), settings
        )
