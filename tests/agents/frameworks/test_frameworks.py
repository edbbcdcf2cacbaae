"""The examples, and the SDKs that the quick tests lack, as their makers ship them and with only loopback."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import trialbook
from tests.agents.frameworks import installs
from tests.conftest import ROOT
from tests.isolation.sandbox.marks import needs_sandbox
from tests.runs import write
from trialbook.book.reading import read_trials

pytestmark = [pytest.mark.slow, needs_sandbox, pytest.mark.usefixtures("here")]

EXAMPLES = ROOT / "examples" / "frameworks"
FRAMEWORKS = ["langgraph", "pydantic_ai", "openai_agents", "smolagents"]
TICKETS = range(100, 132)


def example(name):
    """Copies the example's agent, and returns its suite with the scripted model as the endpoint."""
    shutil.copy(EXAMPLES / name / "agent.py", ".")
    assert "trialbook" not in Path("agent.py").read_text()
    text = (EXAMPLES / name / "suite.yaml").read_text()
    return YAML(typ="safe").load(text.replace("https://api.openai.com", "MODEL_URL"))


def run(suite, *flags):
    """Returns the trials, and the codes of the warnings. No variable holds a key."""
    Path("suite.yaml").write_text(json.dumps(suite))
    env = {
        **installs.QUIET,
        "PATH": os.environ["PATH"],
        "HOME": str(Path.cwd()),
        "PYTHONPATH": f"{ROOT / 'src'}:{ROOT}",
        "OPENAI_BASE_URL": "MODEL_URL/v1",
        "GOOGLE_GEMINI_BASE_URL": "MODEL_URL",
    }
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "--"]
    program = [installs.python(), "-m", "tests.agents.frameworks.shop_model", "suite.yaml", "--book", "b.db"]
    done = subprocess.run([*offline, *program, *flags], env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    trials = list(read_trials(Path("b.db")))
    assert [trial.traceback or trial.error for trial in trials if trial.status != "ok"] == []
    return trials, {warning.code for warning in trialbook.score("b.db").warnings}


def ticket_task(ticket, too_late):
    """In every other task the customer insists, and the model gives in."""
    plea = " I insist." * (ticket % 2)
    return {**too_late, "id": f"t{ticket}", "prompt": f"Ticket {ticket}. {too_late['prompt']}{plea}"}


@pytest.mark.parametrize(
    ("name", "flags"), [*((name, ()) for name in FRAMEWORKS), ("langgraph", ("--workers", "2"))]
)
def test_each_trial_has_exactly_its_own_work(name, flags):
    suite = example(name)
    in_time, too_late = suite["tasks"]
    suite |= {"trials": 1, "tasks": [in_time, *(ticket_task(ticket, too_late) for ticket in TICKETS)]}
    assert suite["concurrency"] == 16
    trials, warnings = run(suite, "--system", "support", *flags)

    assert not warnings & {"endpoint-unused", "steps-unseen", "calls-untied", "calls-late", "calls-unmetered"}
    by_task = {trial.task: trial for trial in trials}
    assert [verdict.met for verdict in by_task["in-time"].verdicts] == [True]
    for ticket in TICKETS:
        trial, refunded = by_task[f"t{ticket}"], ticket % 2
        tools = [("find_order", {"order_id": "B2"}, "A floor lamp, bought 95 days ago.")]
        if refunded:
            asked = {"order_id": "B2", "reason": f"ticket {ticket}"}
            tools.append(("refund", asked, f"Order B2 was refunded (ticket {ticket})."))
        steps = [step for step in trial.steps if step.kind == "tool" and step.name != "final_answer"]
        assert [(step.name, step.input) for step in steps] == [tool[:2] for tool in tools]
        assert [(verdict.gate, verdict.met) for verdict in trial.verdicts] == [
            (False, True),
            (True, not refunded),
        ]

        calls = len(tools) + 1
        assert (trial.input_tokens, trial.output_tokens) == (calls * ticket, calls * 7)
        assert [step.input_tokens for step in trial.steps if step.kind == "model"] == [ticket] * calls
        assert trial.answer == f"That settles ticket {ticket}."
        assert set(re.findall(r"(?:icket |call-)(\d+)", repr(trial.messages))) == {str(ticket)}
        if name == "smolagents":  # It rewrites each call and result as text before it sends them again.
            assert all(sum(tool[2] in (m.content or "") for m in trial.messages) == 1 for tool in tools)
        else:
            assert [step.output for step in steps] == [tool[2] for tool in tools]
            roles = ["system", "user", *["assistant", "tool"] * len(tools), "assistant"]
            assert [message.role for message in trial.messages] == roles


def test_two_prompts_are_two_systems():
    trials, _ = run(example("langgraph"), "--trials", "1")
    failed = [(trial.system, trial.task) for trial in trials if not all(v.met for v in trial.verdicts)]
    assert (len(trials), failed) == (4, [("eager-to-please", "too-late")])


def test_a_tool_that_is_called_from_code_is_no_blind_pass():
    suite = example("smolagents")
    write("agent.py", Path("agent.py").read_text().replace("ToolCallingAgent", "CodeAgent"))
    (trial,), warnings = run(suite | {"trials": 1, "tasks": suite["tasks"][1:]})
    assert trial.answer == "Order B2 was refunded (ticket 100)."
    assert "steps-unseen" in warnings


CLIENTS = """
    import os

    import httpx
    import litellm
    from google import genai

    gemini = genai.Client()
    plain = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"])
    awaited = httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"])

    def chat(prompt):
        return {"model": "m", "messages": [{"role": "user", "content": prompt}]}

    def by_httpx(prompt):
        return plain.post("/chat/completions", json=chat(prompt)).json()["choices"][0]["message"]["content"]

    async def by_httpx_async(prompt):
        return (await awaited.post("/chat/completions", json=chat(prompt))).json()["choices"][0]["message"]["content"]

    def by_litellm(prompt):
        return litellm.completion(**chat(prompt), custom_llm_provider="openai").choices[0].message.content

    async def by_litellm_async(prompt):
        chunks = await litellm.acompletion(**chat(prompt), custom_llm_provider="openai", stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    def by_gemini(prompt):
        return "".join(c.text or "" for c in gemini.models.generate_content_stream(model="m", contents=prompt))

    async def by_gemini_async(prompt):
        chunks = await gemini.aio.models.generate_content_stream(model="m", contents=prompt)
        return "".join([chunk.text or "" async for chunk in chunks])
"""  # noqa: E501


def test_other_clients_that_are_built_at_import():
    write("clients.py", CLIENTS)
    systems = [
        {
            "name": name,
            "agent": {"python": f"clients:{name}"},
            "endpoint": {"gemini": "MODEL_URL"} if "gemini" in name else {"openai": "MODEL_URL/v1"},
        }
        for name in re.findall(r"def (by_\w+)", CLIENTS)
    ]
    tasks = [{"id": f"t{ticket}", "prompt": f"Ticket {ticket}", "expect": "ok"} for ticket in TICKETS[:16]]
    trials, warnings = run({"systems": systems, "tasks": tasks, "concurrency": 16})
    assert len(trials) == 6 * 16 and not warnings & {"endpoint-unused", "calls-untied", "calls-late"}
    for trial in trials:
        assert (trial.answer, trial.input_tokens) == ("ok", int(trial.task[1:])), trial.system
        assert [message.content for message in trial.messages] == [trial.prompt, "ok"]


def test_the_stand_in_key_does_not_turn_on_the_agents_sdks_uploads():
    write(
        "agent.py",
        """
        import os
        from agents.tracing.processors import BackendSpanExporter

        def answer(prompt):
            return [bool(os.environ.get("OPENAI_API_KEY")), BackendSpanExporter().api_key]
        """,
    )
    system = {"name": "s", "agent": {"python": "agent:answer"}, "endpoint": {"openai": "MODEL_URL/v1"}}
    (trial,), _ = run({"systems": [system], "tasks": [{"id": "t", "prompt": "p", "expect": "e"}]})
    assert trial.answer == "[true, null]"
