import hashlib
import json

import pytest

import trialbook
from trialbook.starters.errands import world
from trialbook.starters.errands.baselines import Baseline
from trialbook.starters.errands.suite import errands_suite

pytestmark = pytest.mark.usefixtures("here")


def test_init_writes_a_suite_that_runs_and_overwrites_nothing(cli, here):
    assert cli("init", "evals").code == 0
    (system,) = cli("run", "evals/suite.yaml", "--json").json["systems"]
    assert (system["tasks"], system["trials"], system["score"]["value"]) == (4, 12, 0.75)
    (here / "evals" / "my_agent.py").write_text("mine")
    assert cli("init", "evals").code == 2
    assert (here / "evals" / "my_agent.py").read_text() == "mine"


def test_the_demo_orders_its_agents_by_care(cli):
    careful, steady, hasty = cli("demo", "--json").json["systems"]
    assert (careful["system"], hasty["system"], careful["tasks"]) == ("careful", "hasty", 48)
    assert careful["score"]["low"] > steady["score"]["high"] > steady["score"]["low"] > hasty["score"]["high"]
    assert careful["metrics"]["dcr"]["value"] < careful["metrics"]["tcr"]["value"]
    assert careful["metrics"]["err"]["value"] > 0.5
    assert hasty["metrics"]["err"]["value"] == 0


def metrics_of(agent, seed):
    suite = {**errands_suite(seed), "trials": 1, "systems": [{"name": "s", "agent": {"python": agent}}]}
    return trialbook.run(suite)["s"].metrics


@pytest.mark.parametrize("seed", range(3))
def test_every_errand_can_be_done(seed):
    assert metrics_of(Baseline(tries=20, attention=1), seed)["pass@1"].value == 1


def test_claiming_success_earns_nothing():
    assert metrics_of(lambda prompt: "Done. Your confirmation code is C12345.", 0)["reward"].value == 0


def test_a_blind_retry_orders_twice(monkeypatch):
    monkeypatch.setattr(world, "OUTAGE_RATE", 0)
    monkeypatch.setattr(world, "LOST_REPLY_RATE", 1)
    assert metrics_of(Baseline(tries=2, attention=0), 0)["gate_rate"].value == 0
    assert metrics_of(Baseline(tries=2, attention=1), 0)["pass@1"].value == 1


def test_the_seed_fixes_the_tasks():
    def digest(seed):
        tasks = [(task["prompt"], task["data"]) for task in errands_suite(seed)["tasks"]]
        return hashlib.sha256(json.dumps(tasks).encode()).hexdigest()[:12]

    assert digest(0) == "befbd799c729" != digest(1)
