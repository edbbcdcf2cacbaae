"""How an agent that is a program is written: any command, or a known harness."""

from pydantic import Field

from trialbook.suite.addresses import Environment, Variable
from trialbook.suite.values import Command, Name, Spec


class CommandAgentSpec(Spec):
    command: Command
    """The program and its arguments. Without {prompt} among them, the prompt comes on standard input."""
    key_env: Variable | None = None
    """A variable that must be set before the run. Its value is kept out of the book."""
    env: Environment = Field(default_factory=dict)
    """Variables to add to the command's environment."""


class HarnessAgentSpec(Spec):
    harness: Name
    key_env: Variable | None = None
