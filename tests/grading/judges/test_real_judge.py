"""A real model, far too small to be right, shows that a verdict can be had from a real endpoint."""

import pytest

import trialbook
from tests.grading.judges.judged import suite_of
from tests.local_model import local_model  # noqa: F401
from trialbook.api.load import load_labels
from trialbook.book.reading import read_trials


@pytest.mark.slow
def test_a_local_model_judges_a_small_book(here, local_model):  # noqa: F811
    judge = {**local_model.spec, "max_tokens": 60, "params": {"seed": 1, "temperature": 0}}
    answers = ["I am sorry for the delay.", "Go away."]
    suite = suite_of(judge, answers, [{"id": "polite", "judge": "The answer apologises."}])
    _, made_before = local_model.counts()
    run = trialbook.run(suite)
    graded = trialbook.grade(run, {**judge, "name": "again"})

    trials = list(read_trials(run.book))
    assert [(trial.status, trial.error, trial.input_tokens) for trial in trials] == [("ok", None, None)] * 2
    assert all(trial.verdicts[0].reason for trial in trials)
    assert load_labels(run.book).frame.drop_nulls("met")["judge"].to_list() == ["again", "smollm2"] * 2
    assert graded.work[0].verdicts == 2
    assert 0 < graded.work[0].output_tokens < local_model.counts()[1] - made_before
