import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import coverage
from tests.analysis.tables import codes, table, tries
from trialbook.analysis.comparison import holm
from trialbook.api.compare import compare
from trialbook.records.errors import TrialbookError

outcomes = st.text("01", min_size=1, max_size=4)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(outcomes, outcomes | st.just("1111")), min_size=1, max_size=30),
    st.sampled_from(["pass@1", "tcr", "best", "gdpx-strict"]),
)
def test_interval_p_value_and_verdict_agree(pairs, scheme):
    before, after = zip(*pairs, strict=True)
    domains = ["xyy"[at % 3] for at in range(len(pairs))]
    data = table(tries(*before, system="old", domain=domains) + tries(*after, system="new", domain=domains))
    result = compare(data, scheme=scheme)
    change, sides = result.difference, result.pair.score
    assert change.value == pytest.approx(sides.candidate.value - sides.baseline.value, abs=1e-9)
    assert change.low <= change.value <= change.high
    assert result.verdict == ("better" if change.low > 0 else "worse" if change.high < 0 else "undecided")
    assert (result.p_value < 0.05) == (result.verdict != "undecided")
    swapped = compare(data, scheme=scheme, baseline="new").difference
    assert (swapped.low, swapped.high) == pytest.approx((-change.high, -change.low))


def test_pairing_finds_a_gap_that_overlapping_intervals_hide():
    result = compare(
        table(tries(*"1" * 25, *"0" * 25, system="old") + tries(*"1" * 33, *"0" * 17, system="new"))
    )
    assert result.pair.score.candidate.low < result.pair.score.baseline.high
    assert (result.difference.value, result.verdict) == (0.16, "better")


def test_only_shared_tasks_count_and_the_changed_ones_are_listed():
    result = compare(
        table(tries("00", "11", "10", "00", system="old") + tries("11", "10", "01", system="new"))
    )
    found = result.to_dict()
    assert (found["tasks"], found["difference"]["value"]) == (3, pytest.approx(1 / 6))
    assert found["better"] == [{"task": "t000", "baseline": 0, "candidate": 1}]
    assert found["worse"] == [{"task": "t001", "baseline": 1, "candidate": 0.5}]
    assert "different-task-sets" in codes(result)


def test_cheaper_is_better_and_unknown_time_is_left_out():
    old = tries(*"111111", system="old", cost_usd=[2.0, 3.0, 4.0, 2.5, 3.5, 3.0])
    data = table(old + tries(*"111111", system="new", cost_usd=1.0, seconds=1.0))
    found = compare(data).to_dict()
    assert (found["verdict"], found["p_value"]) == ("undecided", 1)
    assert (found["cost"]["difference"]["value"], found["cost"]["verdict"]) == (-2, "better")
    assert "time" not in found
    assert compare(data, scheme="cost_per_task").verdict == "better"


def test_a_leaderboard_gives_ranges_of_ranks():
    passes = {"top": 58, "twin": 57, "middle": 30, "last": 2}
    rows = [row for name, n in passes.items() for row in tries(*"1" * n, *"0" * (60 - n), system=name)]
    places = compare(table(rows)).to_dict()["systems"]
    ranks = [(place["system"], place["best_rank"], place["worst_rank"]) for place in places]
    assert ranks == [("top", 1, 2), ("twin", 1, 2), ("middle", 3, 3), ("last", 4, 4)]


def test_the_mean_stands_beside_a_best_of_figure():
    rows = tries("10", "10", "1", system="old") + tries("11", "11", "1", system="new")
    found = compare(table(rows), scheme="pass@2").to_dict()
    assert (found["difference"]["value"], found["mean"]["difference"]["value"]) == (0, 0.5)
    ranked = compare(table(rows + tries("00", "01", system="last")), scheme="pass@2").to_frame()
    assert ranked["system", "value", "mean"].rows() == [("new", 1, 1), ("old", 1, 0.5), ("last", 0.5, 0.25)]


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_equal_systems_rarely_get_a_winner():
    world = coverage.World(np.random.default_rng(3), 2000, 85, 0.5, 0.05)
    assert 0.02 < coverage.false_winners(world, "single") <= 0.06
    assert coverage.false_ranks(world) <= 0.06


@pytest.mark.parametrize(
    ("rows", "choices", "message"),
    [
        (tries("1"), {}, "only one system"),
        (
            [*tries("1"), {"system": "b", "task": "other", "passed": True}],
            {},
            "different tasks cannot be compared",
        ),
        (tries("1") + tries("1", system="b"), {"baseline": "a", "candidate": "a"}, "both 'a'"),
        (tries("1") + tries("1", system="b") + tries("1", system="c"), {"baseline": "a"}, "give both"),
        (tries("11") + tries("11", system="b"), {"k": 2}, r"such as pass\^2"),
    ],
)
def test_what_cannot_be_compared_is_a_clear_error(rows, choices, message):
    with pytest.raises(TrialbookError, match=message):
        compare(table(rows), **choices)
