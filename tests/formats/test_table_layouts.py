"""Tables whose layout, units or names could be misread into a wrong number."""

import datetime

import openpyxl
import pytest

import trialbook
from tests.formats.samples import codes, said, write
from trialbook.api.export import export
from trialbook.api.load import load
from trialbook.records.errors import TrialbookError
from trialbook.tables.rows import read_rows


@pytest.fixture
def saved(tmp_path):
    return lambda text, name="t.csv": write(tmp_path / name, text.replace(" / ", "\n") + "\n")


def rate(data, **choices):
    (system,) = trialbook.score(data, **choices).systems
    return system.trials, system.score.value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("task,run_1,run_2,score / a,1,0,0.5 / b,1,1,1", (4, 0.75)),
        ("task,Run 1,Run 2,Run 3,Passed / a,pass,fail,fail,1 of 3 / b,pass,pass,fail,2 of 3", (6, 0.5)),
        ("task,run 1,run 2,result / a,pass,fail,fail / b,pass,pass,pass", (4, 0.75)),
        ("task,run 1,run 2 / a,pass,error / b,fail,pass", (4, 0.5)),
        ("task,1,2 / a,pass,error / b,fail,pass", (4, 0.5)),
        ("task,topic,run 1,run 2 / a,cost,pass,fail", (2, 0.5)),
        ("task,topic,run 1 / a,cost,pass / b,time,fail", (2, 0.5)),
        ("task,run 1,run 2 / a,1,timeout / b,0.5,refused", (4, 0.25)),
        ("Model,m1 / task,success / a,1", (1, 1)),
        # These columns are no runs.
        ("task,r1,r2,passed / a,0.3,0.1,1", (1, 1)),
        ("task,attempt 1,attempt 2,passed / a,Paris,Rome,1", (1, 1)),
    ],
)
def test_the_runs_of_a_wide_table_are_its_trials(saved, text, expected):
    assert rate(saved(text)) == expected


def test_a_summary_counts_where_it_is_asked_for(saved):
    assert rate(load(saved("task,run_1,run_2,score / a,1,0,0.5"), columns={"reward": "score"})) == (1, 0)
    assert rate(load(saved("task,1,2,score / a,1,0,0.5"), columns={"reward": ""})) == (2, 0.5)


def test_a_wide_tables_cell_gives_a_status_or_is_named(saved):
    table = load(saved("task,run 1,run 2 / a,pass,Timed out / b,,fail"))
    assert table.frame.select("status", "passed").rows() == [("ok", True), ("timeout", False), ("ok", False)]
    for other in ("fail", "0.5"):
        with pytest.raises(TrialbookError, match="line 3, column 'run_1': 'pas'"):
            load(saved(f"task,run 1,run 2 / a,pass,{other} / b,pas,{other}"))


def test_equal_tables_of_two_systems_are_both_kept(saved, tmp_path):
    for name in ("gpt.csv", "claude.csv", "claude (1).csv", "new/gpt.csv"):
        saved("task,passed / a,1 / b,0", name)
    table = load(tmp_path, tmp_path / "gpt.csv")
    assert (table.frame["system"].n_unique(), table.frame.height) == (3, 6)
    assert sorted(codes(table)) == ["duplicate-file"] * 2 + ["identical-files"] * 2


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Cost (€)", {}),
        ("total cost £", {}),
        ("Cost (¢)", {}),
        ("Price EUR", {"cost_usd": "Price EUR"}),
        ("Tokens (k)", {"input_tokens": "Tokens (k)"}),
    ],
)
def test_a_header_with_another_unit_is_refused(saved, header, columns):
    for path in (
        saved(f"task,passed,{header} / a,1,2"),
        saved(f'{{"task": "a", "passed": 1, "{header}": 2}}', "t.jsonl"),
    ):
        with pytest.raises(TrialbookError, match="its unit is"):
            load(path, columns=columns)


def test_a_header_with_a_known_unit_is_read_in_it(saved):
    path = saved("task,Score (%),Cost ($),Time (min) / a,1,2,1.5")
    table = load(path, columns={"seconds": "Time (min)"})
    assert table.frame.select("cost_usd", "seconds").row(0) == (2, 90)
    assert "--score-range 0:100" in said(table)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("task,domain,passed / q1,law,1 / q1,ops,0", ["mixed-task"]),
        ("task,split,passed / q1,dev,1 / q1,test,0", ["mixed-task"]),
        ("system,model,task,passed / s,m1,a,1 / s,m2,a,0", ["mixed-system"]),
        ("system,model,task,domain,passed / s,m1,a,law,1 / s,,a,,0 / t,m2,a,law,0", []),
    ],
)
def test_one_name_for_two_things_is_noted(saved, text, expected):
    assert codes(load(saved(text))) == expected


def test_rows_may_name_a_column_differently(saved):
    path = saved(
        '{"task":"a","success":true} / {"task_id":"b","passed":false} / {"task":"c","result":"pass"}',
        "t.jsonl",
    )
    assert load(path).frame.select("task", "passed").rows() == [("a", True), ("b", False), ("c", True)]
    both = load(saved("task,passed,success / a,0,1 / b,,1"))
    assert both.frame["passed"].to_list() == [False, None]
    assert "did not take 'success'" in said(both)


def test_failed_without_an_outcome_is_the_systems_failure(saved):
    assert rate(saved("task,status,reward / a,success,1 / c,failed,"), errors="exclude") == (2, 0.5)


def test_other_columns_come_back_from_a_csv_export(tmp_path):
    notes = ["-5", "@x", "=1", "'-5", "'quoted'"]
    export([{"task": "a", "passed": True, "note": note} for note in notes], tmp_path / "out.csv")
    assert load(tmp_path / "out.csv").frame["note"].to_list() == notes


@pytest.mark.parametrize(
    "text", ["task,pased / a,1", "task,won / a,yes", "tsak,passed / a,1", "task,rewrd / a,0.5"]
)
def test_a_table_of_trials_with_a_slip_stops_its_folder(saved, tmp_path, text):
    saved("task,passed / a,1", "good.csv")
    saved("id,prompt,expect / a,Hi,yes", "tasks.csv")
    saved("task,domain,hidden / a,law,true", "about.csv")
    saved("model,score / m,0.5", "summary.csv")
    assert codes(load(tmp_path)) == ["passed-over"]
    saved(text, "slip.csv")
    with pytest.raises(TrialbookError, match=r"slip\.csv has no (outcome|'task').*--skip-bad"):
        load(tmp_path)
    assert codes(load(tmp_path, skip_bad=True)) == ["skipped-file", "passed-over"]


def workbook(path, header, *rows):
    """A cell is a value, or a value and its format. The table starts at C2."""
    book = openpyxl.Workbook()
    for line, row in enumerate((header, *rows), 2):
        for at, cell in enumerate(row, 3):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            book.active.cell(line, at, value).number_format = code
    book.save(path)
    return path


def test_a_task_files_cells_are_what_they_show(tmp_path):
    moment = datetime.datetime(2024, 1, 2, 15, 4)
    shown = {
        "2024-01-02": (moment.date(), "yyyy-mm-dd"),
        "02.01.24 15:04": (moment, r"dd\.mm\.yy\ hh:mm"),
        "January 2, 2024": (moment, '[$-409]mmmm d", "yyyy;@'),
        "3:04 PM": (moment.time(), "h:mm AM/PM"),
        "TRUE": True,
        "true": "true",
        "19.90": (19.9, "0.00"),
        "2.68": (2.675, "0.00"),
        "12.5%": (0.125, "0.0%"),
        "$1,234.50": (1234.5, '"$"#,##0.00'),
        "(5)": (-5, "0_);[Red](0)"),
        "-5.0 €": (-5, r"0.0\ [$€-407]"),
        "0.3": 0.1 + 0.2,
    }
    rows = [(None, cell, (1 / 3, "0.0")) for cell in shown.values()]
    found = read_rows(workbook(tmp_path / "t.xlsx", (None, "expect", "weight"), *rows), ["expect"])
    assert [cells["expect"] for _, cells in found.rows] == list(shown)
    assert float(found.rows[0][1]["weight"]) == pytest.approx(1 / 3)
    assert found.notices == []


def test_a_format_that_depends_on_the_country_is_noted(tmp_path):
    rows = ["a", (None, "0.00")], ["b", (datetime.date(2024, 1, 2), "mm-dd-yy")]
    path = workbook(tmp_path / "t.xlsx", ["id", "expect"], *rows)
    found = read_rows(path, ["expect"])
    assert found.rows == [(3, {"id": "a"}), (4, {"id": "b", "expect": "2024-01-02"})]
    assert "line 4, column 'expect'" in found.notices[0].message


def test_a_workbooks_ids_are_as_shown_and_its_amounts_exact(tmp_path):
    path = workbook(tmp_path / "t.xlsx", ("task", "reward"), ((7, "000"), (0.996, "0.00")), (7, (0.5, "0%")))
    assert load(path).frame.select("task", "reward").rows() == [("007", 0.996), ("7", 0.5)]
    with pytest.raises(TrialbookError, match="its unit is '€'"):
        load(workbook(path, ("task", "passed", "cost"), ("a", True, (1.2, '0.00 "€"'))))
