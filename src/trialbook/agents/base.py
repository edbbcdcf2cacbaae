"""The protocol that every kind of agent follows, whether it is built in or comes from a plug-in.

A kind is a subclass of `BaseAgent`. It declares its settings and what it can do, and it implements `answer`.
A run makes one instance for each system, which all of that system's trials share. The rest of trialbook reads
the declarations, and never tests which kind it has.
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, get_args

from trialbook.agents.state import Attempt
from trialbook.agents.tools.calls import TaskTools
from trialbook.agents.tools.function import Tool
from trialbook.agents.users import SimulatedUser
from trialbook.isolation.sandbox.environment import AgentProgram
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.models.upstream import ModelPool, key_in
from trialbook.records.errors import TrialbookError
from trialbook.suite.code import SuiteCode
from trialbook.suite.prompts import PromptPart
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.systems import AgentSettings, SystemSpec, kind_of

if TYPE_CHECKING:
    from trialbook.agents.routing.router import Router

__all__ = ["Agent", "AgentSettings", "Attempt", "BaseAgent", "BuildContext", "SimulatedUser", "TaskTools"]

ToolMode = Literal["direct", "mcp", "none"]
#: The `prompt_parts` of an agent that passes on all of `attempt.messages`.
ALL_PROMPT_PARTS: frozenset[PromptPart] = frozenset(get_args(PromptPart))


@dataclass(frozen=True, slots=True)
class BuildContext:
    """The parts of a run that agents and tools are built from."""

    suite: SuiteSpec
    code: SuiteCode
    #: The names of the files that tasks put in the work folder.
    work_files: Collection[str]
    models: ModelPool
    sandbox: Sandbox
    #: Set if the run has a Python agent with an `endpoint`.
    router: "Router | None" = None

    @property
    def has_tools(self) -> bool:
        return bool(self.suite.tools or self.suite.mcp)


class BaseAgent:
    """A kind of agent. `prepare` may change a declaration that depends on the settings."""

    #: The model that checks the agent's settings. A plug-in's settings are the suite's `args`.
    Settings: ClassVar[type[AgentSettings]] = AgentSettings

    #: How the agent reaches a task's tools. With "direct" it calls them through `TaskTools(attempt)`. With
    #: "mcp" each trial gets a server at `attempt.mcp.url`. With "none" a task that has tools is refused.
    tool_mode: ToolMode = "direct"
    #: Whether the agent's steps reach `attempt.recording`. If not, checks of steps are refused, unless the
    #: system has an `endpoint` or traces.
    records_steps: bool = False
    #: Whether the agent implements `converse`. If not, tasks with a simulated user are refused.
    converses: bool = False
    #: What the agent passes on from `attempt.messages` beside the prompt's text: some of "system_prompt",
    #: "earlier_turns" and "attachments". A task that has any other of these is refused.
    prompt_parts: Collection[PromptPart] = ()
    #: What the refusal of such a task advises.
    prompt_advice: str = "Leave the system out with --system, or put all of the task in the prompt's text."
    #: Whether the agent is a function of the user's, which runs in this process and outside the sandbox.
    runs_function: bool = False
    #: The program that the agent runs as, if any. A program is metered only through the system's `endpoint`.
    program: AgentProgram | None = None
    #: The book records this as the version of the system's harness.
    version: str | None = None

    def __init__(self, settings: Any, system: SystemSpec, key: str | None = None) -> None:
        #: An instance of `Settings`.
        self.settings = settings
        #: The system, with its `name`, `model` and `effort`.
        self.system = system
        #: The value of the variable that `key_env` names.
        self.key = key

    def prepare(self, build: BuildContext) -> None:
        """Called once before the run. Raises TrialbookError if the agent cannot work."""

    def check_tool(self, name: str, tool: Tool | None) -> None:
        """Called before the run for each tool of each task. Raises TrialbookError if the agent cannot use it.

        `tool` is None for a name that only the agent's own side knows.
        """
        if tool is None:
            return
        if self.tool_mode == "none":
            raise TrialbookError(
                f"system '{self.system.name}' takes no tools, so it cannot call '{name}'. "
                "Leave it out with --system."
            )
        try:
            tool.arguments  # noqa: B018  This builds the JSON Schema that describes the tool to a model.
        except TrialbookError as error:
            raise TrialbookError(f"tool '{name}': {error}") from None

    @property
    def reaches_tools(self) -> bool:
        """Whether the agent is handed the suite's tools, so that its calls of them are all recorded."""
        return self.records_steps and self.tool_mode != "none"

    def gave_all_steps(self, attempt: Attempt) -> bool:
        """Whether the recording of this ended trial is known to hold every step, even if it holds none."""
        return self.records_steps

    async def answer(self, attempt: Attempt) -> str:
        """Works on one trial. It runs on the runner's event loop, and is cancelled at the time-out."""
        raise NotImplementedError

    async def converse(self, attempt: Attempt, user: SimulatedUser) -> str:
        """Takes the place of `answer` in a task with a simulated user, and returns the agent's last words."""
        raise NotImplementedError

    async def close(self) -> None:
        """Called once after the run."""


class Agent(Protocol):
    """What a plug-in must return if its entry point is a plain factory and not a subclass of `BaseAgent`.

    The object may also have `tool_mode = "mcp"`, `version`, `check_tool`, and `converses` with `converse`.
    """

    @property
    def records_steps(self) -> bool:
        """Whether `answer` puts the agent's steps in the recording."""

    async def answer(self, attempt: Attempt) -> str:
        """Works on one trial. It runs on the runner's event loop, and is cancelled at the time-out."""

    async def close(self) -> None: ...


def build_agent(system: SystemSpec, key: str | None, build: BuildContext) -> BaseAgent:
    """Makes a system's agent. Raises TrialbookError for anything that it lacks, before a trial starts."""
    agent: BaseAgent = kind_of(system.agent)(system.agent, system, key)
    agent.prepare(build)
    if agent.runs_function:
        build.sandbox.note_unconfined(system.name)
    if environments := build.sandbox.environments:
        reaches_files = agent.records_steps or not agent.runs_function
        environments.admit(system, build.code, agent.program, reaches_files)
    return agent


def key_of(system: SystemSpec) -> str | None:
    """Reads the agent's own key from the environment, if the suite names a variable for it."""
    name = system.agent.key_env
    return key_in(name, f"system '{system.name}'") if name else None


def validate_agent_kind(name: str, loaded: object) -> type[BaseAgent] | Callable[..., Agent]:
    """Checks what the registry has loaded: a subclass of `BaseAgent`, or a factory of `Agent` objects."""
    if not callable(loaded):
        raise TypeError(
            f"it is of type {type(loaded).__name__}, and not a subclass of trialbook.agents.base.BaseAgent"
        )
    if isinstance(loaded, type) and issubclass(loaded, BaseAgent):
        if not (isinstance(loaded.Settings, type) and issubclass(loaded.Settings, AgentSettings)):
            raise TypeError("its `Settings` must be a subclass of trialbook.agents.base.AgentSettings")
        if problem := problem_in(loaded):
            raise TypeError(problem)
    return loaded


def problem_in(agent: object) -> str | None:
    """Says what an agent, or its class, lacks or declares wrongly. Returns None if it is sound."""
    if not hasattr(agent, "records_steps"):
        return "it has no `records_steps`, which says whether it records its steps. Set it to True or False"
    # An object from a plain factory may use these names for purposes of its own.
    declares = issubclass(agent if isinstance(agent, type) else type(agent), BaseAgent)
    if declares and (problem := _wrong_declaration(agent)):
        return problem
    methods = {"answer": ("attempt",), "close": ()}
    if getattr(agent, "converses", False):
        methods["converse"] = ("attempt", "user")
    for name, parameters in methods.items():
        if not _implements(agent, name, parameters):
            return f"it has no method `async def {name}({', '.join(('self', *parameters))})`"
    return None


def _wrong_declaration(agent: Any) -> str | None:
    if (mode := agent.tool_mode) not in get_args(ToolMode):
        return f"its `tool_mode` is {mode!r}, and must be 'direct', 'mcp' or 'none'"
    for name in ("records_steps", "converses", "runs_function"):
        if not isinstance(value := getattr(agent, name), int | property):
            return f"its `{name}` is {value!r}, and must be True or False"
    parts = agent.prompt_parts
    if not (isinstance(parts, property) or (isinstance(parts, Collection) and {*parts} <= ALL_PROMPT_PARTS)):
        return f"its `prompt_parts` is {parts!r}, and must list some of {', '.join(get_args(PromptPart))}"
    for name, wanted in (("version", str), ("program", AgentProgram)):
        if not isinstance(value := getattr(agent, name), wanted | property | None):
            return f"its `{name}` is {value!r}, and must be None or of type {wanted.__name__}"
    return None


def _implements(agent: object, name: str, parameters: tuple[str, ...]) -> bool:
    method = getattr(agent, name, None)
    unimplemented = (BaseAgent.answer, BaseAgent.converse)
    if not callable(method) or getattr(method, "__func__", method) in unimplemented:
        return False
    if isinstance(agent, type):
        return inspect.iscoroutinefunction(inspect.unwrap(method))
    try:
        inspect.signature(method).bind(*parameters)
    except TypeError:
        return False
    except ValueError:  # A compiled method may have no signature.
        pass
    return True
