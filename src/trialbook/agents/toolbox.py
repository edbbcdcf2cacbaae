"""A suite's tools, and which of them each task offers."""

from collections.abc import Mapping

from trialbook.agents.base import Agent, Attempt
from trialbook.agents.tools import Tool
from trialbook.agents.workshop import Workshop
from trialbook.records.errors import suggest
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.tasks import TaskSpec


class Toolbox:
    def __init__(self, shop: Workshop, mistakes: Mistakes) -> None:
        self._tools: dict[str, Tool | None] = dict.fromkeys(shop.suite.tools)
        for name, reference in shop.suite.tools.items():
            with mistakes.at("tools", name):
                self._tools[name] = Tool(shop.code.function(reference))

    def tools_of(self, task: TaskSpec, at: int, mistakes: Mistakes) -> Mapping[str, Tool | None]:
        tools = self._tools
        if task.tools is None:
            return tools
        # In a suite with no tools of its own, these are names for the agent's side.
        for name in task.tools if tools else ():
            if name not in tools:
                mistakes.add(
                    ("tasks", at, "tools"), f"the suite has no tool '{name}'. {suggest(name, tools)}"
                )
        return {name: tools.get(name) for name in task.tools}

    async def answer(self, agent: Agent, attempt: Attempt, task: TaskSpec) -> str:
        """The agent's answer, with all that the task offers open while it works."""
        return await agent.answer(attempt)
