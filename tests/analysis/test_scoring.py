import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analysis.tables import codes, table, tries
from trialbook.api.score import score
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import METRICS

COLUMNS = "task passed status interventions faults agent_faults steps_correct steps_total seconds cost_usd"
COMPLETION = [
    dict(zip(COLUMNS.split(), row, strict=True))
    for row in [
        ("a", True, "ok", 0, 0, 0, 4, 4, 10.0, 1.0),
        ("a", True, "ok", 1, 1, 1, 3, 4, 20.0, 2.0),
        ("a", True, "ok", 0, 2, 0, 2, 2, 60.0, None),
        ("b", False, "ok", 0, 1, 1, 1, 10, 99.0, 6.0),
        ("c", None, "refused", 0, 0, 0, 0, 0, 1.0, 0.0),
    ]
]


def only(rows, **choices):
    (system,) = score(table(rows), **choices).systems
    return system


def test_the_completion_metrics():
    result = score(table(COMPLETION))
    metrics = result.to_dict()["systems"][0]["metrics"]
    expected = {"pass@1": 1 / 3, "tcr": 3 / 5, "dcr": 2 / 5, "msa": 10 / 20, "err": 1 / 3, "err_agent": 0}
    expected |= {"ttc": 30, "refusal_rate": 1 / 5, "cost_per_task": 9 / 4, "cost_per_success": 9 / 2}
    assert {key: metrics[key]["value"] for key in expected} == pytest.approx(expected)
    assert (metrics["ttc"]["median"], metrics["ttc"]["p95"], metrics["ttc"]["low"]) == (20, 56, None)
    assert metrics["cost_per_task"]["trials"] == 4
    assert result.systems[0].beside["without_refusals"].value == 0.5
    assert "cost-unknown" in codes(result)


def test_every_metric_is_a_scheme_too():
    rows = [row | {"gate": True, "criteria_met": 1.0, "criteria_total": 2.0} for row in COMPLETION]
    metrics = only(rows).metrics
    assert metrics.keys() >= METRICS.keys()
    assert {key: only(rows, scheme=key).score for key in metrics} == metrics


def test_a_figure_that_the_data_cannot_support_is_left_out():
    result = score(table(tries("1", "0", faults=1)))
    assert result.systems[0].metrics.keys() == {
        "pass@1",
        "pass^1",
        "reward",
        "best",
        "worst",
        "tcr",
        "refusal_rate",
    }
    assert "interventions-unknown" in codes(result)
    assert "cost_per_success" not in only(tries("0", "0", cost_usd=1.0)).metrics


def test_tasks_with_fewer_than_k_trials_are_left_out_and_counted():
    result = score(table(tries("111", "110", "0")), scheme="pass^3")
    assert (
        result.to_dict()["systems"][0]["score"].items()
        >= {"value": 0.5, "tasks": 2, "tasks_left_out": 1}.items()
    )
    assert {"unequal-trials", "tasks-left-out"} <= set(codes(result))
    assert codes(score(table(tries("111", "110")), scheme="pass^3")) == []
    assert codes(score(table(tries("11")), k=3)) == ["too-few-trials"]


def test_k_runs_up_to_the_most_trials_and_at_most_to_eight():
    assert [key for key in only(tries("1" * 12)).metrics if "^" in key] == [f"pass^{k}" for k in range(1, 9)]


def test_tau_takes_the_fewest_trials_unless_k_is_given():
    rows = tries("1110", "110")
    assert only(rows, scheme="tau").score.value == (1 / 4 + 0) / 2
    assert only(rows, scheme="tau", k=2).score.value == pytest.approx((1 / 2 + 1 / 3) / 2)


@pytest.mark.parametrize(
    ("weighting", "value"), [("task", 0.5), ("domain", 0.375), ("weight", 0.25), ("trial", 0.625)]
)
def test_weightings(weighting, value):
    system = only(
        tries("1111", "10", "00", domain=["x", "x", "y"], weight=[1.0, 2.0, 5.0]), weighting=weighting
    )
    assert (system.score.value, system.metrics["pass@1"].value, system.metrics["tcr"].value) == (
        value,
        value,
        0.625,
    )


def eleven_domains():
    """206 tasks, of which the 34 in one domain pass. The others earn half."""
    others = ["Finance", "LAW", *"abcdefgh"]
    domains = ["code"] * 34 + [others[at % 10] for at in range(172)]
    return tries(*"1" * 34, *"0" * 172, domain=domains, reward=[1.0] * 34 + [0.5] * 172)


def test_worked_values_of_domain_weighting():
    assert round(only(eleven_domains()).score.value, 3) == 0.165
    system = only(eleven_domains(), scheme="gdpx-strict")
    code = next(domain for domain in system.domains if domain.name == "code")
    assert [round(each, 3) for each in (system.score.value, code.task_share, code.score_share)] == [
        0.091,
        0.165,
        0.091,
    ]


def test_worked_value_of_mixed_scales():
    system = only(eleven_domains(), scheme="gdpx")
    assert {scale.name: round(scale.score_share, 3) for scale in system.scales} == {
        "pass": 0.818,
        "reward": 0.182,
    }
    assert (system.score.value, system.beside["strict"].value) == pytest.approx((2 / 11, 1 / 11))


@pytest.mark.parametrize(
    ("rows", "choices", "message"),
    [
        (tries("1"), {"scheme": "gdpx"}, "no trial has a domain"),
        (tries("1"), {"scheme": "lifeval-wtp"}, "no trial has a weight"),
        (tries("1", "0", weight=[1.0, None]), {"weighting": "weight"}, "'t001' has no weight"),
        (tries("1", "0", weight=[1.0, -1.0]), {"weighting": "weight"}, "'t001' has no weight of 0 or more"),
        (tries("1", "0", domain=["x", None]), {"weighting": "domain"}, "'t001' has no domain"),
        (tries("1", domain="x") + tries("0", domain="y"), {"scheme": "gdpx"}, "differ in their domain"),
        (tries("1", split="hidden"), {"split": "hiden"}, "Did you mean 'hidden'"),
        (tries("1"), {"scheme": "rewrd"}, "Did you mean 'reward'"),
        (tries("1"), {"scheme": "pass^0"}, "no scheme"),
        (tries("1"), {"k": 0}, "1 or more"),
        (tries("1"), {"scheme": "tcr", "weighting": "task"}, "pools all trials"),
        (tries("1"), {"errors": "ignore"}, "not a choice for errors"),
        (tries("1"), {"by": "colour"}, "column 'colour'"),
        (tries("1"), {"system": "b"}, "no system 'b'"),
    ],
)
def test_a_scheme_that_does_not_fit_is_a_clear_error(rows, choices, message):
    with pytest.raises(TrialbookError, match=message):
        score(table(rows), **choices)


def test_excluded_errors_leave_every_figure_and_are_counted():
    rows = [*tries("10"), {"task": "t000", "status": "infra_error"}, {"task": "x", "status": "grader_error"}]
    assert only(rows).score.value == pytest.approx(1 / 6)
    system = only(rows, errors="exclude")
    assert (system.score.value, system.metrics["tcr"].value, system.score.tasks_left_out) == (0.5, 0.5, 1)
    assert system.trials == 4


def test_repeating_a_task_or_a_cluster_adds_no_evidence():
    once = only(tries(*"1100100111")).score
    repeated = only(tries(*(outcome * 5 for outcome in "1100100111"))).score
    copies = tries(*"1100100111" * 3, family=[str(at % 10) for at in range(30)])
    clustered = only(copies, cluster_by="family").score
    assert (once.low, once.high) == (repeated.low, repeated.high) == (clustered.low, clustered.high)
    assert only(copies).score.low > once.low


def test_by_any_column_and_by_each_tag():
    by = only(
        tries("11", "10", "00", level=["x", "x", None], tags=[["p", "q"], ["q"], []]), by=["level", "tags"]
    ).by
    assert {group.name: group.score.value for group in by["level"]} == {"x": 0.75, None: 0}
    assert {group.name: group.score.value for group in by["tags"]} == {"p": 1, "q": 0.75, None: 0}


def test_public_against_hidden_has_an_interval_on_the_gap():
    rows = tries(*"1" * 27, *"000", *"1" * 6, *"0" * 14, split=["public"] * 30 + ["hidden"] * 20)
    gap = only(rows).split_gap
    assert (gap.first, gap.second, gap.difference.value) == ("public", "hidden", 0.6)
    assert 0.25 < gap.difference.low < 0.6 < gap.difference.high < 0.85
    hidden = score(table(rows), split="hidden")
    assert (hidden.systems[0].tasks, hidden.systems[0].metrics["tcr"].value) == (20, 0.3)
    assert "20 tasks (split: hidden)" in str(hidden)


def test_systems_on_different_tasks_are_not_ranked_on_their_raw_figures():
    result = score(
        table(tries(*"101111", system="easy-set") + tries(*"11", system="z") + tries(*"1100", system="hard"))
    )
    assert [system.system for system in result.systems] == ["hard", "z", "easy-set"]
    assert (result["hard"].score.value, result["hard"].beside["shared_tasks"].value) == (0.5, 1)
    assert "different-task-sets" in codes(result)
    apart = score(
        table([{"system": "a", "task": "x", "passed": False}, {"system": "b", "task": "y", "passed": True}])
    )
    assert [system.system for system in apart.systems] == ["a", "b"]
    assert "not ranked" in str(apart)


def test_spread():
    rewards = {"a": (0.7, 0.4), "b": (0.5, 0.5), "c": (0.2, 0.0)}
    system = only(
        [{"task": task, "reward": each} for task, pair in rewards.items() for each in pair], scheme="best"
    )
    assert system.metrics["spread"].value == pytest.approx(0.5 / 3)
    assert (system.spread.swinging_tasks, system.spread.tasks_under_half) == (1, 1)
    assert system.beside["mean"] == system.metrics["reward"]


def test_run_noise_is_the_deviation_between_reruns():
    chance = random.Random(0)
    rates = [0.0, 1.0, 0.5, 0.2] * 100
    system = only(tries(*("".join("01"[chance.random() < rate] for _ in range(4)) for rate in rates)))
    assert system.spread.run_noise == pytest.approx(math.sqrt(100 * (0.25 + 0.16) / 4) / 400, rel=0.05)
    assert only(tries("1", "0")).spread.run_noise is None


def test_all_schemes_mark_where_the_order_flips():
    result = score(
        table(tries("11", "00", "00", system="steady") + tries("10", "10", "10", system="lucky")),
        scheme="all",
    )
    found = result.to_dict()
    assert {"scheme": "pass^2", "ahead": "steady", "behind": "lucky", "against": "pass@1"} in found["flips"]
    assert found["systems"][0]["schemes"]["pass@2"].items() >= {"value": 1, "rank": 1}.items()
    assert "domain" in found["skipped"]["gdpx"]
    assert "!#1" in str(result)
    assert (
        score(table(tries("11", system="x") + tries("10", system="y")), scheme="all").to_dict()["flips"] == []
    )


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_row_order_changes_nothing(seed):
    chance = random.Random(seed)
    rows = [
        {
            "system": system,
            "task": f"t{task}",
            "trial": trial,
            "domain": "xyz"[task % 3],
            "cluster": str(task // 2),
        }
        | {
            "reward": chance.choice([1.0, chance.random()]),
            "seconds": chance.random(),
            "cost_usd": chance.random(),
        }
        for system in "ab"
        for task in range(14)
        for trial in range(chance.randint(1, 4))
    ]
    shuffled = chance.sample(rows, len(rows))
    assert (
        score(table(rows), weighting="domain").to_dict()
        == score(table(shuffled), weighting="domain").to_dict()
    )


def test_notices_and_meanings_are_translated_with_their_figures():
    rows = [
        *tries("1", "0", domain=["law", "other"]),
        {"task": "t2", "status": "infra_error", "domain": "law"},
    ]
    german = score(table(rows), scheme="gdpx").to_markdown("de")
    assert "In 1 von 3 Versuchen fielen Infrastruktur oder Bewertung aus." in german
    assert "beruht zu 50,0 % auf pass, zu 50,0 % auf reward." in " ".join(german.split())
    assert "Fachgebiete zählen gleich. In finance, law zählt ein Versuch stattdessen nach reward." in german
