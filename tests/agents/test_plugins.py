"""Kinds of agent that other packages provide, installed through real entry points."""

import subprocess
import sys

import pytest

from tests.runs import trial_of, write
from trialbook.agents.base import BaseAgent
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import AGENTS

_IMPORTS = "from trialbook.agents.base import AgentSettings, BaseAgent, TaskTools\n"
_ANSWER = "    async def answer(self, attempt): return 'ok'\n"


@pytest.fixture
def install(here, monkeypatch):
    """Installs source code that defines `Kind` as the plug-in `mine`."""

    def install(source, name="mine"):
        write("site/extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
        write("site/extra-1.dist-info/entry_points.txt", f"[trialbook.agents]\n{name} = extra_agent:Kind\n")
        path = write("site/extra_agent.py", source)
        path.write_text(_IMPORTS + path.read_text())
        monkeypatch.syspath_prepend(here / "site")
        AGENTS.refresh()

    yield install
    sys.modules.pop("extra_agent", None)
    AGENTS.refresh()


def double(number: int) -> int:
    return 2 * number


def test_every_built_in_kind_follows_the_public_protocol():
    for key in AGENTS.built_in:
        assert issubclass(AGENTS[key], BaseAgent)
        assert key in AGENTS[key].Settings.model_fields


def test_a_kind_gets_its_checked_settings_its_key_and_the_tools(install, monkeypatch):
    install("""
        class Kind(BaseAgent):
            class Settings(AgentSettings):
                start: int

            records_steps = True

            async def answer(self, attempt):
                doubled = await TaskTools(attempt).call("double", number=self.settings.start)
                return f"{doubled} {self.system.name} {self.key}"
    """)
    monkeypatch.setenv("MINE", "a-secret-of-some-length")
    agent = {"plugin": "mine", "args": {"start": "21"}, "key_env": "MINE"}
    trial = trial_of(agent, {"criteria": [{"called": "double"}]}, tools=[double])
    assert (trial.answer, [verdict.met for verdict in trial.verdicts]) == ("42 s [redacted]", [True])
    for args, complaint in (({"strat": 1}, "Did you mean 'start'"), ({"start": "x"}, "a whole number")):
        with pytest.raises(TrialbookError, match=f"the args of the plugin 'mine'.*{complaint}"):
            trial_of({"plugin": "mine", "args": args})


@pytest.mark.parametrize("base", ["BaseAgent", "object"])
def test_a_plugin_that_asks_for_mcp_gets_a_server(install, base):
    install(f"""
        import mcp

        class Kind({base}):
            tool_mode = "mcp"
            records_steps = True

            async def answer(self, attempt):
                async with mcp.Client(attempt.mcp.url) as client:
                    return (await client.call_tool("double", {{"number": 4}})).content[0].text

            async def close(self): pass
    """)
    trial = trial_of({"plugin": "mine"}, {"expect": "8"}, tools=[double])
    assert (trial.answer, [(step.name, step.output) for step in trial.steps]) == ("8", [("double", 8)])


def test_an_object_from_a_plain_factory_may_have_attributes_of_any_name(install):
    install("""
        class Mine:
            records_steps, program, version, tool_mode = 0, "my-cli", 2, "auto"

            async def answer(self, attempt): return str(await attempt.lane.call(lambda: list(attempt.tools)))
            async def close(self): pass

        def Kind(): return Mine()
    """)
    assert trial_of({"plugin": "mine"}, tools=[double]).answer == "['double']"


def test_a_plugin_can_converse(install):
    install("""
        class Kind(BaseAgent):
            converses = True

            async def answer(self, attempt): return "alone"
            async def converse(self, attempt, user): return await user.reply_to("Which size?")
    """)
    trial = trial_of({"plugin": "mine"}, {"user": {"script": ["M"]}, "expect": "M"})
    assert trial.answer == "Which size?\n\nM"


def test_a_plugin_may_have_the_name_of_a_built_in_kind(install):
    install(f"class Kind(BaseAgent):\n{_ANSWER}", name="http")
    assert trial_of({"plugin": "http"}).answer == "ok"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import not_installed", "cannot be loaded: No module named 'not_installed'"),
        ("Kind = 3", "cannot be loaded: it is of type int"),
        ("class Kind(BaseAgent): pass", r"no method `async def answer\(self, attempt\)`"),
        ("class Kind(BaseAgent):\n    def answer(self, attempt): pass", "no method `async def answer"),
        ("class Kind(BaseAgent):\n    async def answer(self): pass", "no method `async def answer"),
        (f"class Kind(BaseAgent):\n{_ANSWER}    converses = True", "no method `async def converse"),
        (f"class Kind(BaseAgent):\n{_ANSWER}    tool_mode = 'MCP'", "its `tool_mode` is 'MCP'"),
        (f"class Kind(BaseAgent):\n{_ANSWER}    records_steps = 'no'", "must be True or False"),
        (f"class Kind(BaseAgent):\n{_ANSWER}    Settings = dict", "its `Settings` must be a subclass"),
        (f"class Kind(BaseAgent):\n{_ANSWER}    def prepare(self, build): 1 / 0", "could not start: Zero"),
        (f"class Kind(BaseAgent):\n{_ANSWER}    tool_mode = 'none'", "takes no tools, so it cannot call"),
        (f"class Kind:\n{_ANSWER}    async def close(self): pass", "it has no `records_steps`"),
        (f"class Kind:\n{_ANSWER}    records_steps = False", r"no method `async def close\(self\)`"),
        ("def Kind(needed): pass", "could not start: .*needed"),
    ],
)
def test_a_broken_plugin_is_refused_before_the_run(install, source, complaint):
    install(source)
    with pytest.raises(TrialbookError, match=complaint):
        trial_of({"plugin": "mine"}, tools=[double])


def test_an_answer_that_is_not_text_is_the_plugins_failure(install):
    install("class Kind(BaseAgent):\n    async def answer(self, attempt): return 7")
    trial = trial_of({"plugin": "mine"})
    assert trial.status == "infra_error"
    assert "returned int, and must return text" in trial.error


def test_a_plugin_that_is_named_wrongly_gets_the_fix(install):
    install(f"class Kind(BaseAgent):\n{_ANSWER}")
    with pytest.raises(TrialbookError, match=r"no installed package has 'mien'.*'mine'"):
        trial_of({"plugin": "mien"})
    with pytest.raises(TrialbookError, match=r"Write \{plugin: mine"):
        trial_of({"mine": {}})


def test_loading_a_suite_imports_only_the_kinds_that_it_uses():
    code = """if True:
        import sys
        from trialbook.suite.loading import load_suite
        task = {"id": "t", "prompt": "p", "expect": "e"}
        load_suite({"systems": [{"name": "s", "agent": {"python": "a:b"}}], "tasks": [task]})
        names = ("trialbook.agents.python", "trialbook.agents.http", "aiohttp")
        print([name for name in names if name in sys.modules])
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "['trialbook.agents.python']"
