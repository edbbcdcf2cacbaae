import json

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import trialbook
from tests.analysis.tables import codes, table, tries
from tests.formats.samples import inspect_log, inspect_sample
from trialbook.records.errors import TrialbookError

LENGTHS = [1, 2, 4, 8, 16, 32, 64, 128]
FALLING = ("1111", "1111", "1110", "1110", "1100", "1000", "1000", "0000")


def simulated(families=30, size=4, effect=0.0):
    rng = np.random.default_rng(1)
    rows = []
    for family in range(families):
        knack = rng.normal(0, effect)
        for task in range(size):
            minutes = 2 ** rng.uniform(-1, 9)
            about = {"task": f"f{family}/{task}", "cluster": f"f{family}", "human_minutes": str(minutes)}
            chance = expit(0.8 * (5 - np.log2(minutes)) + knack)
            rows += [about | {"passed": bool(rng.random() < chance)} for _ in range(3)]
    return rows


def horizon(rows, **options):
    (found,) = trialbook.diagnose(table(rows), **options).to_dict()["time_horizons"]
    return found


def timed(*outcomes, times=LENGTHS, column="human_minutes"):
    return tries(*outcomes, **{column: [time and str(time) for time in times]})


def test_the_fit_is_that_of_scikit_learn():
    rows = simulated()
    lengths = np.log2([[float(row["human_minutes"])] for row in rows])
    model = LogisticRegression(C=1e12, tol=1e-10).fit(lengths, [row["passed"] for row in rows])
    found = horizon(rows)
    assert found["slope"] == pytest.approx(model.coef_[0, 0], rel=1e-4)
    for key, rate in (("p50", 0.5), ("p80", 0.8)):
        expected = 2 ** ((logit(rate) - model.intercept_[0]) / model.coef_[0, 0])
        assert found[key]["value"] == pytest.approx(expected, rel=1e-4)
        assert found[key]["low"] < 2 ** (5 - logit(rate) / 0.8) < found[key]["high"]


def test_families_widen_the_interval():
    rows = simulated(families=15, size=20, effect=1.5)
    together, apart = horizon(rows), horizon([row | {"cluster": None} for row in rows])
    assert (together["families"], apart["families"]) == (15, 300)
    wide, narrow = (np.log(each["p50"]["high"] / each["p50"]["low"]) for each in (together, apart))
    assert wide > 1.5 * narrow
    assert horizon([row | {"cluster": None, "task_family": row["cluster"]} for row in rows]) == together


def test_few_families_give_no_interval():
    found = horizon(simulated(families=4, size=20))["p50"]
    assert found["value"] and found["low"] is found["high"] is None


@pytest.mark.parametrize(
    ("outcomes", "times", "unknown", "words"),
    [
        ("11111111", LENGTHS, "longer", "beyond the longest task, of 2.1 h"),
        ("00000000", LENGTHS, "shorter", "below the shortest task, of 1.0 min"),
        ("11110000", LENGTHS, "separated", "passes end at 8.0 min, failures start at 16 min"),
        (["11", "10", "00"], LENGTHS, "separated", "passes end at 2.0 min, failures start at 2.0 min"),
        ("00001111", LENGTHS, "no-decline", "no worse on longer"),
        ("00101011", LENGTHS, "no-decline", "no worse on longer"),
        (["10"] * 8, LENGTHS, "no-decline", "no worse on longer"),
        ("1010", [5] * 4, "one-length", "equally long"),
    ],
)
def test_what_the_tasks_cannot_give_is_unknown(outcomes, times, unknown, words):
    result = trialbook.diagnose(table(timed(*outcomes, times=times)))
    (found,) = json.loads(json.dumps(result.to_dict(), allow_nan=False))["time_horizons"]
    assert found["p50"] == found["p80"] == {"value": None, "low": None, "high": None, "unknown": unknown}
    assert any(
        words in cell.text for block in result.blocks() for row in getattr(block, "rows", ()) for cell in row
    )


def test_a_horizon_past_the_longest_task_is_open_ended():
    found = horizon([row for row in simulated(families=80) if float(row["human_minutes"]) < 20])
    assert (found["p50"]["value"], found["p50"]["high"], found["p50"]["unknown"]) == (None, None, "longer")
    assert found["p80"]["value"] < found["p50"]["low"] <= found["longest"] * 1.0001


def test_tasks_without_a_usable_time_are_left_out_with_a_warning():
    rows = timed(*FALLING, *"1111", times=[*LENGTHS, "0", "-3", "soon", None])
    assert horizon(rows) == horizon(timed(*FALLING))
    assert "human-time-unknown" in codes(trialbook.diagnose(table(rows)))


def test_a_time_that_cannot_be_read_gives_no_horizon_and_is_named():
    trials = table(timed(*FALLING, "0", times=[*LENGTHS, "2:30"]))
    result = trialbook.diagnose(trials)
    (notice,) = (each for each in result.warnings if each.code == "human-time-unreadable")
    assert "time_horizons" not in result.to_dict()
    assert "task 't008' cannot be read: '2:30' could be hours and minutes, or" in notice.message
    with pytest.raises(TrialbookError, match="'2:30' could be"):
        trialbook.diagnose(trials, human_time="human_minutes")


def test_a_time_that_differs_between_trials_is_averaged_with_a_warning():
    rows = timed(*FALLING)
    rows[4]["human_minutes"], rows[5]["human_minutes"] = "1", "4"
    assert horizon(rows)["p50"] == horizon(timed(*FALLING))["p50"]
    assert "human-time-differs" in codes(trialbook.diagnose(table(rows)))


@pytest.mark.parametrize(
    ("column", "times", "named"),
    [
        ("human_seconds", [60 * each for each in LENGTHS], None),
        ("expert_time_estimate_min", LENGTHS, None),
        ("human_minutes", ["60 s", "2min", "4,0", "8 minutes", 16, "0:32:00", "1h04", "2 h 8 min"], None),
        ("work_h", [each / 60 for each in LENGTHS], "Work (h)"),
        ("length", LENGTHS, "length"),
    ],
)
def test_the_time_may_have_other_names_and_units(column, times, named):
    found = horizon(timed(*FALLING, times=times, column=column), human_time=named)
    assert found["p50"] == horizon(timed(*FALLING))["p50"]


def test_a_named_column_must_hold_times():
    trials = table(tries("1", "0", level="hard"))
    assert "time_horizons" not in trialbook.diagnose(trials).to_dict()
    with pytest.raises(TrialbookError, match="no cell of that column holds a time"):
        trialbook.diagnose(trials, human_time="level")
    with pytest.raises(TrialbookError, match="No trial has a value in the column 'levels'"):
        trialbook.diagnose(trials, human_time="levels")


def test_runs_in_the_form_that_metr_publishes(tmp_path):
    runs = [
        {"task_id": row["task"], "task_family": row["cluster"], "run_id": f"r{at}", "alias": "Model One"}
        | {"model": "one-2025", "score_cont": 0.5, "score_binarized": int(row["passed"])}
        | {"human_minutes": float(row["human_minutes"]), "fatal_error_from": None}
        for at, row in enumerate(simulated())
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    (found,) = trialbook.diagnose(tmp_path / "runs.jsonl").to_dict()["time_horizons"]
    assert found == horizon(simulated()) | {"system": "Model One"}


def test_an_inspect_log_may_give_the_time_with_decimals(tmp_path):
    samples = [
        inspect_sample(at, 1, value, metadata={"human_minutes": LENGTHS[at] + 0.5})
        for at, value in enumerate("CCCICIII")
    ]
    (tmp_path / "log.json").write_text(json.dumps(inspect_log(samples, accuracy=0.5)))
    (found,) = trialbook.diagnose(tmp_path / "log.json").to_dict()["time_horizons"]
    assert (found["tasks"], found["shortest"]) == (8, 1.5)


def test_the_time_travels_from_a_suite_through_its_book(tmp_path):
    tasks = [
        {"id": f"t{at}", "prompt": said, "expect": "1", "cluster": f"f{at // 2}"}
        | {"columns": {"human_minutes": 1.5 * LENGTHS[at]}}
        for at, said in enumerate("11101000")
    ]
    suite = {
        "name": "timed",
        "systems": [{"name": "a", "agent": {"python": "echo_timed:answer"}}],
        "tasks": tasks,
    }
    (tmp_path / "echo_timed.py").write_text("def answer(prompt):\n    return prompt\n")
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    trialbook.run(tmp_path / "suite.yaml", book=tmp_path / "run.db", trials=1)
    (found,) = trialbook.diagnose(tmp_path / "run.db").to_dict()["time_horizons"]
    assert (found["families"], found["shortest"], found["longest"]) == (4, 1.5, 192)
    assert found["p50"]["value"] == pytest.approx(1.5 * 2**3.5, rel=1e-4)
