"""Makes a system's agent, and finds what it lacks before any trial starts."""

import os
from collections.abc import Collection
from pathlib import Path

from trialbook.agents.base import Agent
from trialbook.agents.command import CommandAgent
from trialbook.agents.python import PythonAgent
from trialbook.agents.templates import Template
from trialbook.records.errors import TrialbookError, suggest
from trialbook.suite.code import SuiteCode, make_plugin
from trialbook.suite.systems import CommandAgentSpec, HttpAgentSpec, PythonAgentSpec, SystemSpec

_SCRIPT_ENDINGS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb")


def key_of(system: SystemSpec) -> str | None:
    name = system.agent.key_env
    if name is None:
        return None
    if not (key := os.environ.get(name, "").strip()):
        # A key pasted here by mistake must not be printed back.
        shown = name if name.isupper() or len(name) < 20 else f"{name[:4]}..."
        raise TrialbookError(f"system '{system.name}' needs a key in {shown}. Set it: export {shown}=...")
    return key


def build_agent(system: SystemSpec, key: str | None, code: SuiteCode, work_files: Collection[str]) -> Agent:
    """`work_files` are the names that tasks put in the work folder."""
    spec = system.agent
    if isinstance(spec, PythonAgentSpec):
        return PythonAgent(code.function(spec.python))
    if isinstance(spec, HttpAgentSpec):
        from trialbook.agents.http import HttpAgent

        return HttpAgent(spec, system, key)
    if isinstance(spec, CommandAgentSpec):
        words = code.command(spec.command, work_files)
        _check_script(words, code.folder, work_files)
        return CommandAgent(Template(words, system), spec.env)
    agent: Agent = make_plugin("trialbook.agents", spec.plugin, spec.args)
    return agent


def _check_script(words: list[str], folder: Path, work_files: Collection[str]) -> None:
    script = words[1] if len(words) > 1 else ""
    named = script.endswith(_SCRIPT_ENDINGS) and not any(sign in script for sign in " {=")
    if named and script not in work_files and not (folder / script).is_file():
        beside = [path.name for path in folder.iterdir() if path.suffix in _SCRIPT_ENDINGS]
        raise TrialbookError(f"there is no script '{script}' beside the suite. {suggest(script, beside)}")
