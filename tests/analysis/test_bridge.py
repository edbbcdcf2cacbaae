import itertools
import random

import pytest

from tests.analysis.tables import criterion, table, tries
from trialbook.api.bridge import bridge
from trialbook.api.score import score
from trialbook.records.errors import TrialbookError

SCHEMES = ["lifeval-wtp", "ple", "gdpx", "pass^2", "best", "gated-reward,errors=exclude,split=hidden"]


@pytest.fixture(scope="module")
def data():
    chance = random.Random(4)
    return table(
        {"task": f"t{task}", "domain": ["law", "code", "code"][task % 3], "weight": 1.0 + task}
        | {"split": ["public", "hidden"][task % 2], "status": chance.choice(["ok"] * 9 + ["infra_error"])}
        | {"criteria": [criterion(name, chance.random() < 0.8, gate=name == "a") for name in "abc"]}
        for task in range(12)
        for _ in range(3)
    )


@pytest.fixture(scope="module")
def scores(data):
    return {name: score(data, scheme=name).systems[0].score.value for name in SCHEMES}


@pytest.mark.parametrize(("start", "end"), list(itertools.product(SCHEMES, repeat=2)))
def test_the_steps_lead_from_one_score_to_the_other(data, scores, start, end):
    (found,) = bridge(data, start, end).to_dict()["systems"]
    assert (found["from"], found["to"]) == (scores[start], scores[end])
    assert sum(step["change"] for step in found["steps"]) == pytest.approx(
        scores[end] - scores[start], abs=1e-15
    )


def steps(data, *ends, **choices):
    return [(step.choice, round(step.change, 9)) for step in bridge(data, *ends, **choices).systems[0].steps]


def test_each_choice_gets_its_own_points():
    rows = tries("11", "10", "00", domain=["x", "x", "y"], gate=[True, True, False])
    data = table(row | {"reward": 1.0 if row["passed"] else 0.4} for row in rows)
    assert steps(data, "reward", "gdpx-strict") == [("partial credit", -0.2), ("weighting", -0.125)]
    by_gates = steps(data, "reward", "pass^2", via="gated-reward")
    assert by_gates == [("gates", -0.133333333), ("partial credit", -0.066666667), ("repeats", -0.166666667)]
    assert steps(data, "pass^2", "reward") == [("repeats", 0.166666667), ("partial credit", 0.2)]
    assert steps(data, "reward", "lifeval") == []


def test_the_order_is_stated(data):
    result = bridge(data, "pass@1", "gated,repeats=worst,weighting=domain,errors=exclude,split=hidden")
    order = ["partial credit", "gates", "repeats", "weighting", "errors", "split"]
    assert result.to_dict()["order"] == order
    assert f"Order: {'; '.join(order)}." in str(result)


@pytest.mark.parametrize(
    ("end", "message"), [("spread", "does not measure success"), ("pass^9", "no bridge")]
)
def test_an_end_that_cannot_be_reached_is_a_clear_error(data, end, message):
    with pytest.raises(TrialbookError, match=message):
        bridge(data, "reward", end)
