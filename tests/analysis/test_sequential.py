"""The betting test, its interval, and the rules that ask it."""

from functools import cache

import numpy as np
import pytest

from trialbook.analysis.sequential import DIFFERENCES, RATES, Bets, Decided, Narrow


def gaps(seed, count, gap=0.1):
    return np.random.default_rng(seed).choice([1.0, 0.0, -1.0], count, p=[0.15 + gap, 0.7 - gap, 0.15])


def bets(values):
    return Bets(values, np.ones(len(values)), DIFFERENCES)


@pytest.mark.parametrize(("seed", "gap"), [(0, 0.2), (1, 0.1), (2, 0.0), (3, -0.12)])
def test_rule_interval_and_p_value_agree_after_every_draw(seed, gap):
    values, rule, seen = gaps(seed, 400, gap), Decided(), set()
    for count, value in enumerate(values, 1):
        rule.add([0.0, value], 1.0)
        assert rule.holds() == (bets(values[:count]).p_value() < 0.05)
        if rule.holds() not in seen or count % 50 == 0:
            low, high = bets(values[:count]).bounds()
            assert rule.holds() == (low > 0 or high < 0)
        seen.add(rule.holds())
    assert (True in seen) == (gap != 0)


def test_the_margin_is_ruled_out_when_the_interval_first_fits_it():
    values, rule = gaps(2, 900, 0), Decided(margin=0.12)
    count = next(at for at, value in enumerate(values, 1) if rule.add([0.0, value], 1.0) or rule.holds())
    assert (
        max(np.abs(bets(values[:count]).bounds())) <= 0.12 < max(np.abs(bets(values[: count - 1]).bounds()))
    )


def test_a_width_is_reached_without_looking_late():
    values, rule = (np.random.default_rng(0).random(900) < 0.7).astype(float), Narrow(0.2, 1)
    count = next(at for at, value in enumerate(values, 1) if rule.add([value], 1.0) or rule.holds())

    def width(count):
        return np.ptp(Bets.in_any_order(values[:count], np.ones(count), RATES).bounds())

    assert width(count) <= 0.2 < width(int(0.95 * count))


@pytest.mark.parametrize("each", [10, 25, 60])
def test_the_exact_chance_of_a_false_winner_without_replacement(each):
    """Each of two systems always wins `each` tasks. This sums over every order in which they can be drawn."""

    @cache
    def chance(wins, losses):
        counts = np.array([wins, losses], dtype=float)
        if Bets(np.array([1.0, -1.0]), np.ones(2), DIFFERENCES, counts).p_value() < 0.05:
            return 1.0
        left = 2 * each - wins - losses
        steps = ((each - wins, wins + 1, losses), (each - losses, wins, losses + 1))
        return sum(ways / left * chance(*then) for ways, *then in steps if ways)

    assert 0 < chance(0, 0) < 0.05


def test_weights_move_the_mean_that_is_tested():
    values, weights = np.tile([1.0, -1.0, -1.0], 400), np.tile([1.0, 0.1, 0.1], 400)
    low, high = Bets(values, weights, DIFFERENCES).bounds()
    assert 0.5 < low < 0.8 / 1.2 < high < 0.8


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_no_variation_still_leaves_doubt(value):
    low, high = Bets.in_any_order(np.full(50, value), np.ones(50), RATES).bounds()
    assert value in (low, high)
    assert 0.05 < high - low < 0.2


def test_no_evidence():
    assert (bets(np.zeros(0)).bounds(), bets(np.zeros(0)).p_value()) == (DIFFERENCES, 1)
