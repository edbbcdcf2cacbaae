import pytest
from scipy import stats

from trialbook.api import calc


@pytest.mark.parametrize(("rate", "best", "every"), [("0.8", 0.992, 0.512), ("50%", 0.875, 0.125)])
def test_worked_values_of_independent_trials(cli, rate, best, every):
    found = cli("calc", "--rate", rate, "--k", 3, "--json").json
    assert (found["pass@3"], found["pass^3"]) == (best, every)


def test_the_rate_needed_for_a_target(cli):
    assert cli("calc", "--target", 0.512, "--json").json["rate"] == 0.8


def test_worked_values_of_the_gated_score(cli):
    assert cli("calc", "--criteria-met", "91%", "--gate-missed", "--json").json["gated"] == 0.364
    assert calc.gated(0.91, bound=80, objective=100)["gated"] == 0.844
    assert calc.gated(0.91, bound=80)["gated"] == 0.364


def test_worked_value_of_a_rate_per_million(cli):
    assert "1.6 per million" in cli("calc", "--events", 504, "--among", "320e6").out


@pytest.mark.parametrize(("events", "among"), [(504, 320_000_000), (0, 1000), (7, 7)])
def test_the_interval_per_million_is_exact(events, among):
    found, exact = calc.per_million(events, among), stats.binomtest(events, among).proportion_ci()
    assert (found["low"], found["high"]) == pytest.approx((1e6 * exact.low, 1e6 * exact.high), rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Give --rate"),
        ("--rate 80", "write 0.8 or 80%"),
        ("--rate nan", "not a number"),
        ("--rate 0.8 --k 0", "1 or more"),
        ("--rate 0.8 --events 3", "different questions"),
        ("--events 5 --among 3", "cannot be 5 events"),
        ("--criteria-met 1 --objective 3", "Give --bound"),
        ("--criteria-met 1 --gated-weights 1,1", "sum to 1"),
    ],
)
def test_bad_input_is_a_clear_error(cli, flags, message):
    ran = cli("calc", *flags.split())
    assert ran.code == 2
    assert message in ran.err
