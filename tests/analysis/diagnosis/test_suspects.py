import numpy as np
import pytest
from scipy.special import expit

import trialbook
from tests.analysis.tables import table, tries
from trialbook.analysis.diagnosis.reranking import ranking_without
from trialbook.analysis.diagnosis.suspects import suspect_tasks
from trialbook.analysis.outcomes import derive
from trialbook.analysis.schemes import named

ABILITY = np.linspace(-2, 2, 10)


def matrix(seed=0, repeats=3, prefix="", **planted):
    """Ten systems on 30 sound tasks, and on each planted one, which is given as the systems' chances."""
    rng = np.random.default_rng(seed)
    chances = {f"t{at}": expit(ABILITY - rng.normal()) for at in range(30)} | planted
    return [
        {"system": f"{prefix}s{system}", "task": prefix + task, "passed": bool(rng.random() < chance)}
        for task, each in chances.items()
        for system, chance in enumerate(np.broadcast_to(each, 10))
        for _ in range(repeats)
    ]


def ranked(rows, scheme="pass@1"):
    return {each.task: each for each in suspect_tasks(derive(table(rows).frame), named(scheme))}


def flagged(rows, scheme="pass@1"):
    return {name for name, each in ranked(rows, scheme).items() if each.flagged}


@pytest.mark.parametrize("repeats", [1, 3])
def test_faulty_tasks_come_first_with_their_reasons(repeats):
    found = ranked(matrix(repeats=repeats, wrong=ABILITY < 0, broken=0, trivial=1))
    assert list(found)[:2] == ["wrong", "broken"] and len(found) == 33
    assert [each.suspicion for each in found.values()] == sorted(e.suspicion for e in found.values())[::-1]
    best, weak = found["wrong"].reasons
    assert best.startswith("The best systems fail it: they score 0%") and weak.endswith("100% against 0%.")
    assert found["broken"].reasons == (f"Nobody passes it, in {10 * repeats} trials of 10 systems.",)
    assert found["trivial"].reasons[0].startswith("Everybody passes it")
    assert [name for name, each in found.items() if each.flagged] == ["wrong", "broken"]


@pytest.mark.parametrize(
    ("passes", "reasons"),
    [
        ([1] * 6 + [2] * 4, ["The best systems fail it: they score 20% on it"]),
        ([6] * 10, ["Weak systems pass it as often as strong ones: 60% against 60%."]),
        ([3] * 6 + [4] * 4, ["The best systems fail it"]),
        (
            [5] * 6 + [6] * 4,
            ["Ability helps little: strong systems score 60% on it and weak ones 50%, against"],
        ),
        ([0, 2, 3, 4, 5, 5, 5, 5, 5, 5], ["Ability helps only so far: strong systems score 50%"]),
        (range(1, 11), ["Nothing stands out: strong systems score 85% on it and weak ones 25%"]),
        ([7], ["The only system with a result scores 70% on it, in 10 trials."]),
    ],
)
def test_the_reasons_say_what_the_results_show(passes, reasons):
    rows = matrix(repeats=10)
    for system, count in enumerate(passes):
        rows += [{"system": f"s{system}", "task": "x", "passed": at < count} for at in range(10)]
    found = ranked(rows)
    assert all(task.reasons for task in found.values())
    assert [said[: len(start)] for said, start in zip(found["x"].reasons, reasons, strict=True)] == reasons
    assert found["x"].stands_out != reasons[0].startswith(("Nothing", "The only"))


def test_a_hard_task_that_gives_way_to_ability_is_less_suspect_than_one_with_a_ceiling():
    rows = matrix(repeats=6)
    for system in range(10):
        for task, passes in (("hard", [0, 0, 0, 0, 0, 0, 1, 3, 5, 6]), ("capped", [1, 2] * 5)):
            rows += [{"system": f"s{system}", "task": task, "passed": at < passes[system]} for at in range(6)]
    found = ranked(rows)
    assert next(iter(found)) == "capped" and found["hard"].suspicion < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_sound_tasks_are_not_flagged(seed):
    assert not flagged(matrix(seed))


def test_few_trials_give_little_suspicion():
    found = ranked([*matrix(broken=0), {"system": "s9", "task": "once", "passed": False}])
    assert found["once"].suspicion < 0.3 < found["broken"].suspicion


def test_systems_may_have_tried_different_tasks():
    rows = matrix(wrong=ABILITY < 0) + matrix(1, prefix="other-", wrong=ABILITY < 0)
    rows = [row for at, row in enumerate(rows) if at % 7]
    assert flagged(rows) == {"wrong", "other-wrong"}


def test_a_task_that_only_weak_systems_tried_is_not_taken_for_broken():
    rows = [row for row in matrix(new=0) if row["task"] != "new" or row["system"] < "s3"]
    assert not flagged(rows)


def test_a_hard_domain_is_not_suspect_as_a_whole():
    easy = [row | {"domain": "easy"} for row in matrix()]
    hard = [row | {"domain": "hard", "task": "h" + row["task"], "passed": False} for row in matrix()]
    assert not flagged(easy + hard)


def test_rewards_count_under_a_scheme_that_uses_them():
    rows = [
        {
            "system": f"s{system}",
            "task": f"t{task}",
            "reward": expit(ability * (1 if task else -1) + task % 3),
        }
        for system, ability in enumerate(ABILITY)
        for task in range(20)
        for _ in range(3)
    ]
    assert flagged(rows, "reward") == {"t0"}
    assert not flagged(rows)
    for scheme, told in (("pass@1", True), ("reward", False)):
        limits = trialbook.diagnose(table(rows), scheme=scheme).to_dict()["suspect_tasks_limits"]
        assert ("--scheme reward" in limits[0]) == told


@pytest.mark.parametrize(
    ("status", "words"), [("grader_error", "grader often"), ("infra_error", "environment")]
)
def test_errors_that_gather_on_a_task_flag_it(status, words):
    rows = matrix()
    for row in rows[:30:2]:
        row.update(status=status, passed=None)
    first = next(iter(ranked(rows).values()))
    assert first.task == "t0" and first.flagged
    assert words in first.reasons[-1] and "15 of 30 trials" in first.reasons[-1]


@pytest.mark.parametrize("status", ["infra_error", "grader_error", "agent_error"])
def test_a_broken_run_is_not_laid_to_the_tasks(status):
    rows = matrix()
    for row in rows:
        if row["system"] >= "s7" and int(row["task"][1:]) >= 10:
            row.update(status=status, passed=None)
    assert not flagged(rows)


def test_twins_with_injected_faults_are_left_out():
    rows = matrix()
    twins = [
        row | {"system": row["system"] + "+faults", "faults_of": row["system"], "passed": row["task"] > "t2"}
        for row in rows
    ]
    assert ranked(rows + twins) == ranked(rows)


def test_the_order_of_the_rows_changes_nothing():
    rows = matrix(broken=0)
    assert list(ranked(rows).items()) == list(ranked(rows[::-1]).items())


def test_two_systems_flag_nothing_by_their_results():
    rows = [row for row in matrix(repeats=10, wrong=ABILITY < 0) if row["system"] in ("s0", "s9")]
    assert next(iter(ranked(rows))) == "wrong" and not flagged(rows)
    assert "three systems or more" in " ".join(str(trialbook.diagnose(table(rows))).split())


def test_one_system_is_ranked_by_its_failures_and_flags_only_a_grader():
    rows = tries("11", "0000", "10", *["111"] * 20)
    assert list(ranked(rows))[:2] == ["t001", "t002"] and not flagged(rows)
    assert flagged(rows + [{"task": "x", "status": "grader_error"}] * 4) == {"x"}
    result = trialbook.diagnose(table(rows))
    assert "The score is 0 on “t001”." in str(result)
    assert "three systems" in result.to_dict()["suspect_tasks_limits"][0]


@pytest.mark.parametrize("row", [{"status": "infra_error"}, {"passed": None}, {"passed": True}])
def test_trials_that_say_nothing_flag_nothing(row):
    found = ranked([{"system": system, "task": task, **row} for system in "abc" for task in "xy"])
    assert sorted(found) == ["x", "y"]
    assert all(0 <= each.suspicion < 0.5 and each.reasons for each in found.values())


def test_each_pair_is_ordered_on_the_tasks_that_it_shares():
    rows = tries(*"11100") + tries(*"00011", system="b") + tries(*"11", system="c")
    outcomes, scheme = derive(table(rows).frame), named("pass@1")
    assert ranking_without(outcomes, scheme, ["t004"]).holds
    found = ranking_without(outcomes, scheme, ["t000", "t001"])
    (swap,) = found.swaps
    assert (found.pairs, swap.ahead, swap.behind, swap.decided) == (1, "a", "b", False)
    assert (swap.lead, swap.lead_without) == pytest.approx((0.2, -1 / 3))


def test_diagnose_and_audit_name_the_flagged_tasks():
    trials = table(matrix(wrong=ABILITY < 0))
    result = trialbook.diagnose(trials)
    first = result.to_dict()["suspect_tasks"][0]
    assert (first["task"], first["flagged"], len(first["reasons"])) == ("wrong", True, 2)
    assert result.to_dict()["ranking_without_suspects"]["pairs"] == 45
    assert "run --validate" in " ".join(str(result).split())
    (finding,) = [each for each in trialbook.audit(trials).findings if each.code == "suspect-tasks"]
    assert finding.to_dict()["figures"]["flagged"] == ["wrong"]
