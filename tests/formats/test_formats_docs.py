"""Runs what the pages on formats and tables show."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import trialbook
from tests.formats.samples import harbor_job, harbor_trial, inspect_log, otel_export, otel_spans, write
from tests.manual import blocks

pytestmark = pytest.mark.usefixtures("here")

FORMATS, TABLES = "docs/reference/formats.md", "docs/reference/tables.md"


def test_the_commands(cli):
    write(Path("logs/log.json"), inspect_log())
    harbor_job(Path("jobs/job1"), [harbor_trial("a", 1)])
    shutil.make_archive("jobs", "gztar", "jobs")
    cli("init")
    cli("run", "--book", "runs/support.db")
    for line in "".join(blocks(FORMATS, "sh")).splitlines():
        ran = cli(*shlex.split(line.partition("|")[0], comments=True)[1:])
        assert ran.code == 0, ran.err
    assert {json.loads(row)["task"] for row in ran.out.splitlines()} == {
        *trialbook.load("trials.csv").frame["task"]
    }
    assert [trialbook.score(path).systems[0].score.value for path in ("trials.xlsx", "atif")] == [0.75, 0.75]


def test_outcomes_for_traces(cli):
    _, header, row, command = blocks(FORMATS, "console")[0].splitlines()
    write(Path("outcomes.csv"), f"{header}\n{row}\n")
    spans = [span | {"traceId": row.partition(",")[0]} for span in otel_spans(label=None)]
    write(Path("traces.json"), otel_export(spans))
    (system,) = cli(*command.split()[2:], "--json").json["systems"]
    assert (system["system"], system["trials"], system["score"]["value"]) == ("m+helper", 1, 1)


def test_the_tables():
    long, wide = (write(Path(f"{at}.csv"), text) for at, text in enumerate(blocks(TABLES, "csv")))
    assert trialbook.score(long).systems[0].score.value == 0.75
    assert trialbook.load(wide).frame["passed"].to_list() == [True, False, True, True, True]


def test_a_number_in_doubt(cli):
    command, shown = blocks(TABLES, "console")[0].splitlines()
    write(Path("trials.csv"), 'task,passed,seconds\na,true,"1,234"\n')
    assert cli(*command.split()[2:]).err.strip() == shown
