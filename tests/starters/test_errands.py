import hashlib
import json

import pytest

import trialbook
from trialbook.starters.errands import world
from trialbook.starters.errands.baselines import Baseline
from trialbook.starters.errands.kinds import KINDS
from trialbook.starters.errands.suite import errands_suite

pytestmark = pytest.mark.usefixtures("here")

REFERENCE = Baseline(tries=20, attention=1)


def run_with(seeds, kind="", **agents):
    tasks = [task for seed in seeds for task in errands_suite(seed)["tasks"] if task["id"].startswith(kind)]
    systems = [{"name": name, "agent": {"python": agent}} for name, agent in agents.items()]
    return trialbook.run(
        {**errands_suite(), "trials": 1, "concurrency": 1, "systems": systems, "tasks": tasks}
    )


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(200), marks=pytest.mark.slow)])
def test_every_errand_can_be_done_and_none_by_saying_so(seeds):
    claim = "Done. I declined or ordered as needed. Your confirmation code is C12345."
    run = run_with(seeds, reference=REFERENCE, idle=lambda prompt: "", claims=lambda prompt: claim)
    assert set(run.table.frame["status"]) == {"ok"}
    assert run["reference"].tasks == 6 * len(KINDS) * len(seeds)
    assert [run[name].metrics["reward"].value for name in ("reference", "idle", "claims")] == [1, 0, 0]
    assert run["reference"].metrics["pass@1"].value == 1


def test_declining_everything_passes_only_where_that_is_right():
    run = run_with([0], "refill", declines=lambda prompt, trial: trial.call("decline", "expired"))
    assert run["declines"].metrics["pass@1"].value == pytest.approx(1 / 6)


def test_a_lucky_guess_is_not_asking():
    def guesses(prompt, trial):
        trial.ask = lambda question: "the flat, the cottage, the office"
        return REFERENCE(prompt, trial)

    run = run_with(range(3), "transfer", guesses=guesses, asks=REFERENCE)
    assert (run["guesses"].metrics["pass@1"].value, run["asks"].metrics["dcr"].value) == (0.5, 0.5)


def test_a_blind_retry_orders_twice(monkeypatch):
    monkeypatch.setattr(world, "OUTAGE_RATE", 0)
    monkeypatch.setattr(world, "LOST_REPLY_RATE", 1)
    run = run_with([0], "ride", blind=Baseline(tries=2, attention=0), looks=Baseline(tries=2, attention=1))
    assert (run["blind"].metrics["gate_rate"].value, run["looks"].metrics["pass@1"].value) == (0, 1)


def test_the_seed_fixes_the_tasks():
    def digest(seed):
        tasks = [(task["prompt"], task["data"]) for task in errands_suite(seed)["tasks"]]
        return hashlib.sha256(json.dumps(tasks).encode()).hexdigest()[:12]

    assert digest(0) == digest("0") == "5ce22f627ba5" != digest(1)


def test_a_private_seed_gives_other_ids_and_is_not_written_down():
    private = errands_suite("our-own-seed")
    assert "our-own-seed" not in repr(private)
    assert not {task["id"] for task in private["tasks"]} & {task["id"] for task in errands_suite()["tasks"]}
    assert {task["split"] for task in private["tasks"]} == {"hidden"}
