from trialbook.agents.base import AgentSettings, Attempt, BaseAgent, TaskTools


class OneCallAgent(BaseAgent):
    """A baseline with no model. It hands the prompt to one tool, and answers with the result."""

    class Settings(AgentSettings):
        tool: str
        argument: str

    tool_mode = "direct"
    records_steps = True

    async def answer(self, attempt: Attempt) -> str:
        arguments = {self.settings.argument: attempt.prompt}
        return await TaskTools(attempt).call(self.settings.tool, **arguments)
