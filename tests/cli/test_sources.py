import csv
import io
import json
import subprocess
import sys

import pytest

from tests.formats.samples import tau_results, write


def test_flags_reach_the_reader(cli, tmp_path):
    write(tmp_path / "logs" / "t.csv", "question;points\na;8\n")
    write(tmp_path / "logs" / "bad.json", "{")
    flags = ("--column", "task=question", "--column", "reward=points", "--score-range", "0:10")
    assert cli("export", "logs", *flags).code == 2
    ran = cli("export", "logs", *flags, "--skip-bad", "--format", "jsonl")
    assert (ran.json["task"], ran.json["reward"]) == ("a", 0.8)
    assert "bad.json" in ran.err


def test_a_limit_can_be_raised(cli, tmp_path):
    write(tmp_path / "t.json", json.dumps(tau_results() * 10))
    assert "limit of 1 KiB" in cli("export", "t.json", "--max-json-size", "1KiB").err
    assert cli("export", "t.json", "--max-json-size", "0.5 MB").code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--column", "task"], "COLUMN=NAME"),
        (["--column", "tsak=a"], "Did you mean 'task'?"),
        (["--score-range", "ten"], "LOW:HIGH"),
        (["--score-range", "5:1"], "lower score first"),
        (["--max-json-size", "big"], "such as 500MiB"),
        (["--merge", "--apart"], "contradict"),
        (["t.cvs"], "Did you mean 't.csv'?"),
    ],
)
def test_bad_usage_gets_the_fix(cli, tmp_path, flags, message):
    write(tmp_path / "t.csv", "task,passed\na,1\n")
    ran = cli("export", "t.csv", *flags)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_only_a_long_import_shows_progress(cli, tmp_path, monkeypatch):
    write(tmp_path / "t.csv", "task,passed\na,1\n")
    monkeypatch.setattr("trialbook.cli.sources._QUIET_FOR", 3600)
    assert cli("export", "t.csv").err == ""
    monkeypatch.setattr("trialbook.cli.sources._QUIET_FOR", 0)
    assert cli("export", "t.csv").err.startswith("Reading: 0 trials so far, at t.csv")


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path):
    table = write(tmp_path / "t.csv", "task,passed\n" + "a,1\n" * 20_000)
    command = [sys.executable, "-m", "trialbook", "export", table]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(6) == b"system"
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()


def test_the_encoding_can_be_stated(cli, tmp_path):
    write(tmp_path / "t.csv", "task,passed\nЗадача,1\n".encode("cp1251"))
    assert "--encoding" in cli("export", "t.csv").err
    assert cli("export", "t.csv", "--encoding", "cp1251", "--format", "jsonl").json["task"] == "Задача"


def test_a_task_file_and_a_sheet_of_labels_take_an_encoding(cli, tmp_path):
    write(tmp_path / "tasks.csv", "id,prompt,expect\nЗадача,Да,Да\n".encode("cp1251"))
    write(
        tmp_path / "suite.yaml",
        "systems: [{name: s, agent: {command: [cat]}}]\ntasks: tasks.csv\ntrials: 1\n",
    )
    assert "tasks.csv was read as Windows-1252" in cli("run", "--dry-run").err
    assert cli("run", "--book", "b.db", "--encoding", "cp1251").code == 0
    assert cli("export", "b.db", "--format", "jsonl").json["task"] == "Задача"
    assert cli("grade", "b.db", "--suite", "suite.yaml", "--encoding", "cp1251").code == 0

    cli("label", "b.db", "--export", "sheet.csv")
    (row,) = csv.DictReader(io.StringIO((tmp_path / "sheet.csv").read_text("utf-8-sig")))
    write(tmp_path / "back.csv", f"key,met\n{row['key']},истина\n".encode("cp1251"))
    assert cli("label", "b.db", "--import", "back.csv").code == 2
    assert "Stored 1 new label" in cli("label", "b.db", "--import", "back.csv", "--encoding", "cp1251").err
