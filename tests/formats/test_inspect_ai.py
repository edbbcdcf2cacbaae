import pytest

from tests.formats.samples import KEY, codes, inspect_eval, inspect_log, inspect_sample, said, write
from trialbook import diagnose
from trialbook.api.load import load, load_trials
from trialbook.records.errors import TrialbookError


@pytest.mark.parametrize("packing", ["json", "deflate", "zstd"])
def test_reads_every_packing_alike(tmp_path, packing):
    content = inspect_log() if packing == "json" else inspect_eval(inspect_log(), zstd=packing == "zstd")
    table = load(write(tmp_path / "log.bin", content))
    assert table.frame.select("system", "task", "trial", "reward").rows() == [
        ("lab/m", "sums/1", 1, 1.0),
        ("lab/m", "sums/1", 2, 0.0),
        ("lab/m", "sums/2", 1, 1.0),
        ("lab/m", "sums/2", 2, 1.0),
    ]
    assert table.notices == ()


def test_keeps_steps_and_leaves_out_the_graders_tokens(tmp_path):
    (trial,) = load_trials(write(tmp_path / "log.json", inspect_log()), task="sums/1", trial=2)
    assert [(step.kind, step.error) for step in trial.steps] == [
        ("model", None),
        ("tool", "too slow"),
        ("model", None),
    ]
    assert (trial.answer, trial.steps_correct, trial.seconds, trial.columns["level"]) == ("5", 0, 1.5, "easy")
    assert (trial.input_tokens, trial.cached_tokens, trial.output_tokens, trial.cost_usd) == (
        150,
        50,
        10,
        None,
    )


def test_an_errored_sample_stays_and_explains_the_headline(tmp_path):
    samples = [inspect_sample(1, 1, "C"), inspect_sample(2, 1, float("nan"), error={"message": "boom"})]
    table = load(write(tmp_path / "log.json", inspect_log(samples, accuracy=1.0)))
    assert table.frame.select("status", "reward").rows() == [("ok", 1.0), ("infra_error", None)]
    assert "states a score of 1, and pass@1 of its trials is 0.5: Inspect leaves out 1 sample" in said(table)


def test_several_scorers_say_which_was_taken(tmp_path):
    scores = {"parts": {"value": {"style": "P", "note": "fine"}}, "match": {"value": True}}
    path = write(tmp_path / "log.json", inspect_log([inspect_sample(1, 1, None, scores=scores)], accuracy=1))
    assert load(path).frame["reward"].to_list() == [1.0]
    assert "Took the score 'match'. --scorer NAME takes another: 'parts.style'" in said(load(path))
    assert load(path, scorer="parts.style").frame["reward"].to_list() == [0.5]
    assert codes(load(path, scorer="parts.note"))[0] == "unreadable-scores"
    with pytest.raises(TrialbookError, match="Did you mean 'match'"):
        load(path, scorer="matsh", skip_bad=True)


def test_a_score_on_another_scale_is_scaled_over_all_files(tmp_path):
    write(tmp_path / "a.json", inspect_log([inspect_sample(1, 1, 4)]))
    write(tmp_path / "b.json", inspect_log([inspect_sample(2, 1, 8)], run="run2"))
    table = load(tmp_path)
    assert table.frame["reward"].to_list() == [0.4, 0.8]
    assert "Took 0 as no credit and 10 as full credit. --score-range" in said(table)
    assert load(tmp_path, score_range=(4, 12)).frame["reward"].to_list() == [0, 0.5]
    with pytest.raises(TrialbookError, match="outside --score-range 0:5"):
        load(tmp_path, score_range=(0, 5))


def test_a_killed_run_is_read_from_its_journal(tmp_path):
    log = inspect_log() | {"status": "started", "results": None}
    table = load(write(tmp_path / "log.eval", inspect_eval(log, header="_journal/start.json")))
    assert (table.frame.height, codes(table)) == (4, ["unfinished-run"])


def test_a_log_with_no_samples_gives_no_rate(tmp_path):
    with pytest.raises(TrialbookError, match=r"holds no samples.*0\.75, which cannot be checked"):
        load(write(tmp_path / "log.json", inspect_log([])))


def test_a_retry_replaces_the_samples_that_it_repeats(tmp_path):
    failed = inspect_sample(2, 1, None, error={"message": "boom"})
    write(tmp_path / "a.json", inspect_log([inspect_sample(1, 1, "C"), failed]))
    write(tmp_path / "b.json", inspect_log([inspect_sample(1, 1, "C"), inspect_sample(2, 1, "I")]))
    table = load(tmp_path)
    assert sorted(table.frame.select("task", "reward").rows()) == [("sums/1", 1.0), ("sums/2", 0.0)]
    assert "duplicate-trials" in codes(table)


def test_an_ungraded_run_does_not_drag_a_graded_one_down(tmp_path):
    write(tmp_path / "a.json", inspect_log())
    write(tmp_path / "b.json", inspect_log([inspect_sample(1, 1, None, scores=None)], run="run2"))
    table = load(tmp_path)
    assert table.frame.height == 4
    assert "ungraded-run" in codes(table)


def test_settings_split_a_system_and_keys_or_task_lists_do_not(tmp_path):
    def run(name, temperature, **spec):
        write(
            tmp_path / f"{name}.json",
            inspect_log(run=name, model_generate_config={"temperature": temperature}, **spec),
        )

    run("a", 0.0, model_args={"api_key": KEY})
    run("b", 0.0, model_args={"api_key": KEY + "2"}, task="other", task_args={"hard": True})
    run("c", 0.7)
    table = load(tmp_path)
    assert table.frame["system"].value_counts(sort=True).rows() == [
        ("lab/m@temperature=0.0", 8),
        ("lab/m@temperature=0.7", 4),
    ]
    assert KEY not in said(table)
    merged = load(tmp_path, merge=True).frame
    assert merged.filter(system="lab/m", task="sums/1")["trial"].to_list() == [1, 2, 3, 4]


def test_a_sample_that_erred_keeps_its_score(tmp_path):
    erred = [
        inspect_sample(at, 1, value, error={"message": "Oops"}, total_time=0) for at, value in enumerate("CI")
    ]
    table = load(write(tmp_path / "log.json", inspect_log(erred, accuracy=0.5)))
    assert table.frame.select("reward", "status", "seconds").rows() == [
        (1, "ok", None),
        (0, "agent_error", None),
    ]
    assert table.notices == ()


@pytest.mark.parametrize(
    ("scorer", "explanation", "cause"),
    [
        ("match", "6", "Missed match (a wrong answer)"),
        ("pattern", "Scoring pattern not matched in output: 6", "Missed pattern (no answer found)"),
        ("model_graded_fact", "The sum is off. GRADE: I", "Missed model_graded_fact"),
        ("own", "it is off by 1", "Missed own (it is off by …)"),
        ("own", "6", "Missed own"),
    ],
)
def test_a_miss_names_its_scorer(tmp_path, scorer, explanation, cause):
    scores = {scorer: {"value": "I", "answer": "6", "explanation": explanation}}
    path = write(tmp_path / "log.json", inspect_log([inspect_sample(1, 1, None, scores=scores, target="5")]))
    assert [each.label for each in diagnose(path).systems[0].causes] == [cause]


@pytest.mark.parametrize(("tools", "rate"), [([{"name": "add"}], 1), ([], None)])
def test_a_model_that_calls_none_of_its_tools_never_acts(tmp_path, tools, rate):
    asked, said = {"role": "user", "content": "Add."}, {"role": "assistant", "content": "Done."}
    event = {"event": "model", "input": [asked], "tools": tools, "output": {"choices": [{"message": said}]}}
    sample = inspect_sample(1, 1, "I", messages=[asked, said], events=[event])
    (system,) = diagnose(write(tmp_path / "log.json", inspect_log([sample]))).to_dict()["systems"]
    rates = {sign["sign"]: sign["in_failed"]["value"] for sign in system["signs"]}
    assert (rates["never-acts"], rates["claims-success"]) == (rate, rate)
