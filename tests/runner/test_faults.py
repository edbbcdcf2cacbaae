"""Injected faults, and the recovery that they measure."""

import pytest

import trialbook
from tests.models.gateway.clients import calling
from tests.models.gateway.vendors import PRICES, cost_of, model
from tests.runs import serving
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")

KINDS = ("timeout", "rate_limit", "server_error", "connection", "cut_stream")
FAULTS = {**dict.fromkeys(KINDS, 0.1), "hang": 0.05}
TASKS = [{"id": f"t{n}", "prompt": "go", "expect": "ok"} for n in range(40)]


def run_with(server, faults=FAULTS, **agents):
    endpoint = {"openai": f"{server.url}/v1"}
    systems = [
        {"name": name, "model": "m", "agent": agent}
        if isinstance(agent, dict)
        else {"name": name, "agent": {"python": agent}, "endpoint": endpoint}
        for name, agent in agents.items()
    ]
    return trialbook.run({"systems": systems, "tasks": TASKS, "prices": PRICES, "faults": faults})


@pytest.mark.parametrize("stream", [False, True])
def test_err_tells_an_agent_that_retries_from_one_that_does_not(stream):
    with serving(model) as server:
        run = run_with(server, retries=calling(tries=30, stream=stream), quits=calling(stream=stream))
    for name, err in (("retries", 1), ("quits", 0)):
        clean, faulted = run[name], run[f"{name}+faults"]
        assert (clean.score.value, "err" in clean.metrics) == (1, False)
        assert faulted.metrics["err"].value == faulted.metrics["err_agent"].value == err
        assert {kind: figure.value for kind, figure in faulted.recovery.by_kind.items()} == dict.fromkeys(
            KINDS, err
        )
        assert faulted.recovery.clean_system == name

    struck = run["quits+faults"].metrics["err"].trials
    assert struck == run["retries+faults"].metrics["err"].trials, "both have the same bad day"
    drop = run["quits+faults"].recovery.against_clean.difference
    assert (drop.change.value, drop.verdict) == (-struck / 40, "worse")
    assert "With faults" in repr(run)
    assert run.to_dict()["systems"][-1]["recovery"]["against_clean"]["difference"]["value"] == -struck / 40

    # A reply that was cut is billed all the same, and the other faults are free.
    for trial in read_trials(run.book, system="retries+faults"):
        paid = 1 + sum(fault.kind == "cut_stream" for fault in trial.fault_log)
        assert trial.cost_usd == pytest.approx(paid * cost_of(100))


def test_trialbooks_own_retries_are_not_the_agents_recovery():
    with serving(model) as server:
        run = run_with(server, loop={"openai": f"{server.url}/v1", "tries": 30, "backoff": 0})
    metrics = run["loop+faults"].metrics
    assert (metrics["err"].value, "err_agent" in metrics) == (1, False)


def test_the_seed_fixes_the_faults():
    def kinds(seed):
        with serving(model) as server:
            run = run_with(server, {**FAULTS, "seed": seed, "clean": False}, s=calling())
        assert [system.system for system in run.systems] == ["s+faults"]
        return run.table.frame["fault_kinds"].to_list()

    assert kinds(1) == kinds(1) != kinds(2)


def test_tool_outages():
    systems = [{"name": "s", "agent": {"python": lambda prompt, trial: trial.call("work")}}]
    suite = {"systems": systems, "tasks": TASKS[:20], "tools": {"work": lambda: "ok"}}
    run = trialbook.run({**suite, "faults": {"tool_outage": 0.5}})
    assert (run["s"].score.value, run["s+faults"].recovery.by_kind["tool_outage"].value) == (1, 0)
    assert 0.2 < run["s+faults"].score.value < 0.8
    metered = {
        "name": "m",
        "agent": {"python": lambda prompt: "ok"},
        "endpoint": {"openai": "http://127.0.0.1:1"},
    }
    foreseen = trialbook.dry_run({**suite, "systems": [*systems, metered], "faults": {"rate_limit": 0.5}})
    assert [system.system for system in foreseen.systems] == ["s", "m", "m+faults"]
    assert "can reach 's'" in foreseen.warnings[0].message
    with pytest.raises(trialbook.TrialbookError, match="can reach no system"):
        trialbook.run({**suite, "faults": {"rate_limit": 0.5}})
    with pytest.raises(trialbook.TrialbookError, match="add up to 1"):
        trialbook.run({**suite, "faults": {"rate_limit": 0.6, "timeout": 0.6}})
