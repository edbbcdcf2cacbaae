"""How a suite is written."""

from typing import Annotated

from pydantic import Field

from trialbook.suite.endpoints import ModelSpec
from trialbook.suite.judges import Judges
from trialbook.suite.matrix import MatrixSpec
from trialbook.suite.metering import CapsSpec, FaultsSpec, PriceSpec
from trialbook.suite.sandbox import Sandboxing, SandboxSpec
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec
from trialbook.suite.tools import McpSpec, Tools
from trialbook.suite.values import JsonObject, Name, Reference, Seconds, Spec


class SuiteSpec(Spec):
    """Tasks, with the systems to try on them and how often."""

    name: Name | None = None
    """By default, the file's name."""
    trials: Annotated[int, Field(ge=1)] = 1
    """Attempts at each task."""
    timeout: Seconds = 300.0
    """Seconds for the agent in one trial. Set-up, each check and tear-down get as long again."""
    concurrency: Annotated[int, Field(ge=1)] = 8
    """Trials in flight at once."""
    scheme: Name | None = None
    """The scheme of the headline figure. By default pass@1."""
    about: JsonObject = Field(default_factory=dict)
    """Who built the suite, and whatever else a reader of its figures should know."""
    setup: Reference | None = None
    """Runs before each trial. What it returns is the trial's `state`."""
    teardown: Reference | None = None
    """Runs after each trial's grading, however the trial ended."""
    tools: Tools = Field(default_factory=dict)
    """Functions and built-in tools that Python agents and the tool loop may call."""
    mcp: dict[Name, McpSpec] = Field(default_factory=dict)
    """MCP servers, whose tools join the suite's."""
    user_model: ModelSpec | None = None
    """The model that plays the user, in tasks that ask for one."""
    judges: Judges = Field(default_factory=list)
    """The model that decides `judge` criteria, or several, whose majority counts."""
    sandbox: Sandboxing = Field(default_factory=SandboxSpec)
    """How commands, harnesses and the shell tool are confined."""
    prices: dict[Name, PriceSpec] = Field(default_factory=dict)
    """By model. These come before the prices that genai-prices lists."""
    caps: CapsSpec | None = None
    """What one trial may use."""
    faults: FaultsSpec | None = None
    """Faults to inject."""
    matrix: MatrixSpec | None = None
    """Models × harnesses × efforts, each cell of which becomes a system."""
    systems: list[SystemSpec] = Field(default_factory=list)
    tasks: Annotated[list[TaskSpec], Field(min_length=1)]
    """The tasks, or the path of a CSV, JSONL or xlsx file that holds them."""
