"""Makes a system's agent, and finds what it lacks before any trial starts."""

from dataclasses import replace

from trialbook.agents.base import Agent
from trialbook.agents.command import build_command_agent
from trialbook.agents.python import PythonAgent
from trialbook.agents.workshop import BuildContext
from trialbook.isolation.sandbox.environment import only_inside
from trialbook.models.upstream import key_in
from trialbook.suite.code import make_plugin
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.systems import HttpAgentSpec, PythonAgentSpec, SystemSpec


def key_of(system: SystemSpec) -> str | None:
    name = system.agent.key_env
    return key_in(name, f"system '{system.name}'") if name else None


def build_agent(system: SystemSpec, key: str | None, build: BuildContext) -> Agent:
    if (environments := build.sandbox.environments) is None:
        return _agent(system, key, build)
    if isinstance(system.agent, CommandAgentSpec):
        # It runs inside, where it needs no tool, and may name what only the image has.
        inside = only_inside(system.agent.command, build.code.folder)
        build = replace(build, suite=build.suite.model_copy(update={"tools": {}}), work_files=inside)
    agent = _agent(system, key, build)
    environments.admit(system, build.code, agent.records_steps, getattr(agent, "version", None))
    return agent


def _agent(system: SystemSpec, key: str | None, build: BuildContext) -> Agent:
    spec = system.agent
    if isinstance(spec, PythonAgentSpec):
        return PythonAgent(build.code.function(spec.python))
    if isinstance(spec, CommandAgentSpec):
        return build_command_agent(spec, system, build)
    # These load heavy libraries, which a suite without such an agent should not wait for.
    if isinstance(spec, HttpAgentSpec):
        from trialbook.agents.http import HttpAgent

        return HttpAgent(spec, system, key, build.has_tools)
    if isinstance(spec, HarnessAgentSpec):
        from trialbook.agents.harnesses.agent import build_harness_agent

        return build_harness_agent(spec, system, build)
    if isinstance(spec, LoopAgentSpec):
        from trialbook.agents.loop import build_loop_agent

        return build_loop_agent(spec, system, build)
    agent: Agent = make_plugin("trialbook.agents", spec.plugin, spec.args)
    return agent
