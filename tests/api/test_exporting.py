import csv
import json

import openpyxl
import pytest
from polars.testing import assert_frame_equal

from tests.formats.samples import FILES, KEY, harbor_job, harbor_trial, write
from trialbook.api.export import export
from trialbook.api.load import load, load_labels, load_trials
from trialbook.records.errors import TrialbookError

ENDINGS = ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz"]
RISKY = ["=1+1", "+1", "-1", "@x", "'=x", "http://127.0.0.1/", "{=A1}", "007", 'a,"b"\nc', "NA"]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """One log of each format, and a table with the columns that no log fills."""
    folder = tmp_path_factory.mktemp("logs")
    for name, content in FILES.items():
        write(folder / name.replace(".", "-") / name, content)
    flat = {
        "criteria_met": 1,
        "criteria_total": 3,
        "gate": False,
        "bound": 1 / 3,
        "objective": 1e-12,
        "weight": 2,
    }
    write(
        folder / "flat.jsonl",
        [{"task": "a", **flat, "cost_usd": 0, "result": "pass", "run": "7", "verdict": "pass me by"}],
    )
    return folder


def assert_same(copy, source):
    assert_frame_equal(
        copy.drop("source_file"),
        source.drop("source_file"),
        check_column_order=False,
        rel_tol=1e-14,
        abs_tol=0,
    )


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_export_reads_back_as_its_source(logs, tmp_path, ending):
    done = export(logs, tmp_path / f"out.{ending}")
    source = load(logs).frame
    assert done.count == source.height
    copy = load(tmp_path / f"out.{ending}").frame
    assert_same(copy, source)


@pytest.mark.parametrize("ending", ENDINGS)
def test_labels_read_back(logs, tmp_path, ending):
    export(logs, tmp_path / f"out.{ending}", what="labels")
    assert load_labels(tmp_path / f"out.{ending}").frame.equals(load_labels(logs).frame)


def test_trajectories_read_back_with_their_steps(logs, tmp_path):
    export(logs, tmp_path / "atif", what="trajectories")
    assert_same(load(tmp_path / "atif").frame, load(logs).frame)
    assert [trial.steps for trial in load_trials(tmp_path / "atif")] == [
        trial.steps for trial in load_trials(logs)
    ]
    for path in (tmp_path / "atif").iterdir():
        steps = json.loads(path.read_text())["steps"]
        assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
        assert all(
            isinstance(call["arguments"], dict) for step in steps for call in step.get("tool_calls", ())
        )


def test_text_that_starts_like_a_formula_stays_text(tmp_path):
    rows = [{"task": task, "passed": True, "objective": -1} for task in RISKY]
    export(rows, tmp_path / "out.xlsx")
    cells = [row[4] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (task, "s", None) for task in RISKY
    ]

    export(rows, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as stream:
        written = list(csv.DictReader(stream))
    assert [row["task"] for row in written[:5]] == ["'=1+1", "'+1", "'-1", "'@x", "''=x"]
    assert written[0]["objective"] == "-1.0"
    for name in ("out.csv", "out.xlsx"):
        assert load(tmp_path / name).frame["task"].to_list() == RISKY


def test_keys_in_a_logs_settings_reach_no_export(tmp_path):
    job = harbor_job(tmp_path / "job", [harbor_trial("a", 0.0, "NonZeroAgentExitCodeError")])
    export(job, tmp_path / "out" / "atif", what="trajectories")
    export(job, tmp_path / "out" / "trials.csv")
    written = [path.read_text() for path in (tmp_path / "out").rglob("*.*")]
    assert len(written) == 2
    assert all("[redacted]" in text and KEY not in text for text in written)


def test_what_cannot_be_written_is_refused(tmp_path):
    table = write(tmp_path / "t.csv", "task,passed\na,1\n")
    for output, what, message in [
        (table, "trials", "being read"),
        (tmp_path / "out.pdf", "trials", "Choose from: csv"),
        (tmp_path / "out.csv", "labels", "no labels"),
        (tmp_path, "trajectories", "new or empty folder"),
        (tmp_path / "atif", "trajectories", "no trajectories"),
        (table / "out.csv", "trials", "cannot be written"),
    ]:
        with pytest.raises(TrialbookError, match=message):
            export(table, output, what)
    assert list(tmp_path.iterdir()) == [table]
