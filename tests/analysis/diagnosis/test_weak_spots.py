import random

import pytest

import trialbook
from tests.analysis.tables import criterion, table, tries
from trialbook.api.bridge import bridge
from trialbook.api.show import show


def test_hardest_and_flakiest_tasks():
    found = show(table(tries("1111", "0000", "1110", "1100"))).diagnosis
    assert [(task.task, task.passes) for task in found.hardest] == [("t001", 0), ("t003", 2), ("t002", 3)]
    assert [task.task for task in found.flakiest] == ["t003", "t002"]


def test_a_task_that_one_system_always_passes_and_another_never_is_not_flaky():
    assert show(table(tries("11") + tries("00", system="b"))).diagnosis.flakiest == []


def test_missed_criteria_and_what_each_gate_costs():
    def trial(task, safe, legal, rude):
        gates = [criterion("safe", safe, 0, gate=True), criterion("legal", legal, 0, gate=True)]
        return {"task": task, "criteria": [*gates, criterion("done", True, 2), criterion("rude", rude, -1)]}

    data = table(
        [trial("a", False, False, False), trial("a", True, True, False), trial("b", False, True, True)]
    )
    found = show(data).diagnosis
    assert [(each.criterion, each.missed) for each in found.missed] == [
        ("safe", 2),
        ("legal", 1),
        ("rude", 1),
    ]
    assert [(gate.criterion, gate.cost) for gate in found.gates] == [("safe", 0.375), ("legal", 0.125)]
    assert bridge(data, "reward", "gated-reward").systems[0].steps[0].change == pytest.approx(-0.5)


def test_criteria_met_alone_but_rarely_together_stand_out_from_unrelated_ones():
    chance = random.Random(0)
    rows = [
        {
            "task": f"t{at % 20}",
            "criteria": [
                criterion("cheap", at % 2 == 0),
                criterion("quick", at % 2 == 1 or at == 0),
                *(criterion(f"other{n}", chance.random() < 0.4) for n in range(12)),
            ],
        }
        for at in range(100)
    ]
    (pair,) = show(table(rows)).diagnosis.coupled
    assert (pair.first, pair.second, pair.trials) == ("cheap", "quick", 100)
    assert (pair.first_met, pair.second_met, pair.both, pair.expected) == (0.5, 0.51, 0.01, 0.255)


def test_only_a_task_that_one_system_passes_and_fails_is_flaky():
    rewards = {"never": (0.1, 0.9), "sometimes": (0.9, 1.0), "always": (1.0, 1.0)}
    rows = [{"system": "a", "task": task, "reward": each} for task in rewards for each in rewards[task]]
    rows.append({"system": "b", "task": "always", "reward": 0.0})
    assert [task.task for task in trialbook.show(rows).diagnosis.flakiest] == ["sometimes"]
