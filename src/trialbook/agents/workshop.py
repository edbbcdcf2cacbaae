"""What a run offers to whatever builds its agents and tools."""

from collections.abc import Collection
from dataclasses import dataclass

from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.models.upstream import ModelPool
from trialbook.suite.code import SuiteCode
from trialbook.suite.spec import SuiteSpec


@dataclass(frozen=True, slots=True)
class BuildContext:
    suite: SuiteSpec
    code: SuiteCode
    #: The names that tasks put in the work folder.
    work_files: Collection[str]
    models: ModelPool
    sandbox: Sandbox

    @property
    def has_tools(self) -> bool:
        return bool(self.suite.tools or self.suite.mcp)
