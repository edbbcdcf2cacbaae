"""The benchmark's main cells, with fewer runs."""

import pytest

from benchmarks import judges as benchmark


def test_a_planted_preference_is_recovered_and_leniency_is_not_flagged():
    assert benchmark.preference(300, (benchmark.Contest("Its own is the worst", (0.3, 0.5, 0.6)),))


def test_the_corrected_interval_covers_and_is_narrower_than_the_labels_alone():
    assert benchmark.correction(300, benchmark.LABELLINGS[:1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["devai-openhands.csv", "llmbar-natural.csv"])
def test_a_fifth_of_real_labels_covers_the_peoples_score(shared_data, name):
    assert benchmark.real_labels(shared_data / "judge" / name, 100)
