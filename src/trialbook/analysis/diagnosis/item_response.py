"""Weighs whether a task's results look like those of a sound task, or of a faulty one.

A sound task gives way to ability: however hard it is, a good enough system passes it. A faulty one does not.
Unfair tests and a fragile environment turn down good work too, which puts a ceiling on every system's rate. A
broken task has a ceiling of 0. A wrong answer, or a grader that guesses, makes ability useless or harmful.

Each of these is a family of curves from ability to the chance of a pass. The evidence against a task is how
much likelier its results are under the faulty curves than under the sound ones, so few trials give little.
The constants below follow from this reasoning. None was fitted to a list of tasks that were later fixed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trialbook.analysis.intervals import Floats, Ints

#: The share of faulty tasks that is expected before any result is seen.
USUAL_SHARE = 0.1
#: The shares of the kinds of fault. A lenient test looks just like a trivial task, and as many sound tasks
#: are taken to be trivial. So a task that everybody passes is no more suspect than one that nobody has tried.
_CEILING, _BROKEN, _BLIND, _LENIENT = 0.55, 0.15, 0.25, 0.05
#: A fault costs even the best system one trial in five, or more. A sound task allows for a slip.
_FAULTY_RATES, _SOUND_CEILINGS = np.linspace(0.1, 0.8, 8), np.array([1.0, 0.95])
#: No curve makes a result impossible.
_FLUKE = 0.002

#: Abilities, in standard deviations from the mean system.
_LEVELS = np.linspace(-3, 3, 25)
#: A curve's rise for each standard deviation of ability, and its height for the mean system, in logits.
_SLOPES, _EASES = 2 ** np.linspace(-3, 2, 11), np.linspace(-10, 10, 51)
_BLIND_SLOPES = np.array([0.0, 0.0, -1.0, -3.0])
#: The standard deviation of the logarithm of the slopes within one suite.
_SLOPE_SCATTER = 0.4
#: The least correlation that is assumed between one system's trials of one task.
_LEAST_LIKENESS = 0.1
_TASKS_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class Cells:
    """One entry for each pair of system and task that has trials. Both are numbered from 0 without gaps."""

    system: Ints
    task: Ints
    trials: Floats
    #: The mean value of those trials, from 0 to 1.
    rate: Floats


def weigh(cells: Cells) -> tuple[Floats, Floats]:
    """Each task's log likelihood ratio of faulty to sound, and each cell's ability on the other tasks."""
    weight = _independent_trials(cells)
    ability = _ability_elsewhere(cells, weight)
    level = np.abs(ability[:, None] - _LEVELS).argmin(axis=1)
    results = np.zeros((cells.task.max() + 1, 2, len(_LEVELS)))
    np.add.at(results[:, 0], (cells.task, level), weight * cells.rate)
    np.add.at(results[:, 1], (cells.task, level), weight * (1 - cells.rate))
    results = results.reshape(len(results), -1).round(2)

    curves = _Curves()
    sample = results[np.linspace(0, len(results) - 1, min(len(results), _TASKS_AT_ONCE)).astype(int)]
    prior = _suite_prior(*curves.likelihoods(sample))
    distinct, places = np.unique(results, axis=0, return_inverse=True)
    evidence = []
    for start in range(0, len(distinct), _TASKS_AT_ONCE):
        sound, faulty = curves.likelihoods(distinct[start : start + _TASKS_AT_ONCE])
        evidence.append(np.log(np.tensordot(faulty, prior) / np.tensordot(sound, prior)))
    return np.concatenate(evidence)[places.ravel()], ability


def _fit(cells: Cells, weight: Floats) -> tuple[Floats, Floats]:
    """A Rasch model: each system's ability, and each cell's chance. Weak priors keep both finite."""
    ability, ease = np.zeros(cells.system.max() + 1), np.zeros(cells.task.max() + 1)
    for _ in range(25):
        for values, place in ((ease, cells.task), (ability, cells.system)):
            chance = expit(ability[cells.system] + ease[cells.task])
            pull = np.bincount(place, weight * (cells.rate - chance)) - values / 9
            values += (pull / (np.bincount(place, weight * chance * (1 - chance)) + 1 / 9)).clip(-1, 1)
    return ability, expit(ability[cells.system] + ease[cells.task])


def _independent_trials(cells: Cells) -> Floats:
    """A system that fails a task once tends to fail it again, so repeats count for less than new systems."""
    if cells.trials.max() == 1:
        return cells.trials
    _, chance = _fit(cells, np.sqrt(cells.trials))
    others = 1 - 1 / np.bincount(cells.task)[cells.task]
    variance = others * chance * (1 - chance) * cells.trials
    excess = ((cells.trials * (cells.rate - chance)) ** 2).sum() - variance.sum()
    likeness = np.clip(excess / max(variance @ (cells.trials - 1), 1e-9), _LEAST_LIKENESS, 1)
    return np.asarray(cells.trials / (1 + (cells.trials - 1) * likeness))


def _ability_elsewhere(cells: Cells, weight: Floats) -> Floats:
    """A task must not vouch for itself, so its own part in the system's ability is taken out."""
    ability, chance = _fit(cells, weight)
    known = weight * chance * (1 - chance)
    precision = np.bincount(cells.system, known) + 1 / 9
    elsewhere = ability[cells.system] - weight * (cells.rate - chance) / (precision[cells.system] - known)
    # A system that was seen on few tasks is drawn towards the mean, and does not set the scale.
    mean = np.average(ability, weights=precision)
    variance = np.average((ability - mean) ** 2, weights=precision)
    noise = len(ability) / precision.sum()
    trust = np.minimum((variance + noise) / (variance + 1 / precision), 1)
    return np.asarray(trust[cells.system] * (elsewhere - mean) / np.sqrt(variance + noise))


class _Curves:
    """Every curve that a task may follow, as the log chance of a pass and of a failure at each level."""

    def __init__(self) -> None:
        rising = expit(_SLOPES[:, None, None] * _LEVELS + _EASES[:, None]).reshape(-1, len(_LEVELS))
        capped = [ceiling * rising for ceiling in (*_SOUND_CEILINGS, *_FAULTY_RATES)]
        # A blind curve has its rate at a good system, one standard deviation above the mean.
        rates = np.array([0.02, *_FAULTY_RATES])
        blind = expit(np.log(rates / (1 - rates))[:, None, None] + _BLIND_SLOPES[:, None] * (_LEVELS - 1))
        extremes = np.zeros_like(_LEVELS), np.ones_like(_LEVELS)
        chances = np.vstack([*capped, blind.reshape(-1, len(_LEVELS)), *extremes]).clip(_FLUKE, 1 - _FLUKE)
        self._logs = np.log(np.hstack([chances, 1 - chances])).T

    def likelihoods(self, results: Floats) -> tuple[Floats, Floats]:
        """Of each task's results if it is sound and if it is faulty, for each slope and each ease."""
        logs = results @ self._logs
        each = np.exp((logs - logs.max(axis=1, keepdims=True)).clip(-600))
        shape = len(_SOUND_CEILINGS) + len(_FAULTY_RATES), len(_SLOPES), len(_EASES)
        capped, others = np.split(each, [np.prod(shape)], axis=1)
        sound, ceiling = np.split(capped.reshape(-1, *shape), [len(_SOUND_CEILINGS)], axis=1)
        trivial = _LENIENT * others[:, -1, None, None]
        rest = _BLIND * others[:, :-2].mean(axis=1) + _BROKEN * others[:, -2]
        return (
            (1 - _LENIENT) * sound.mean(axis=1) + trivial,
            _CEILING * ceiling.mean(axis=1) + rest[:, None, None] + trivial,
        )


def _suite_prior(sound: Floats, faulty: Floats) -> Floats:
    """How slopes and eases are spread in this suite. A hard task is no surprise among hard tasks."""
    slopes = np.exp(-0.5 * (np.log(_SLOPES / _SLOPES[:, None]) / _SLOPE_SCATTER) ** 2)
    centres, scales = np.meshgrid(np.linspace(-6, 6, 25), 2 ** np.linspace(-1.5, 2, 8))
    # The logistic distribution has longer tails than the normal one, as real suites do.
    eases = np.cosh((_EASES - centres.reshape(-1, 1)) / scales.reshape(-1, 1) / 2) ** -2
    slopes, eases = (each / each.sum(axis=1, keepdims=True) for each in (slopes, eases))
    either = (1 - USUAL_SHARE) * sound + USUAL_SHARE * faulty
    fit = np.log(slopes @ either @ eases.T).sum(axis=0)
    # Averaging over the spreads that fit keeps a small suite from being too sure of its own.
    belief = np.exp(fit - fit.max())
    return np.asarray(slopes.T @ (belief / belief.sum()) @ eases)
