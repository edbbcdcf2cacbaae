import subprocess
import sys

import pytest

from tests.formats.samples import JUNIT, codes, write
from trialbook.api.load import load
from trialbook.records.errors import TrialbookError


def test_each_attempt_is_one_trial(tmp_path):
    table = load(write(tmp_path / "run.xml", JUNIT))
    assert table.frame.select("task", "trial", "passed", "status", "cost_usd").rows() == [
        ("t::books[paris]", 1, True, "ok", 0.25),
        ("t::books[paris]", 2, False, "ok", None),
        ("t::range[1-9]", 1, True, "ok", None),
        ("t::flaky", 1, False, "ok", None),
        ("t::flaky", 2, True, "ok", None),
        ("t::torn", 1, False, "ok", None),
        ("t::unset", 1, False, "infra_error", None),
    ]
    assert codes(table) == ["repeats", "skipped-tests"]


def test_reads_what_pytest_writes(tmp_path):
    write(
        tmp_path / "test_it.py",
        "def test_a(record_property): record_property('model', 'm')\ndef test_b(): 1 / 0\n",
    )
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=run.xml"], cwd=tmp_path, capture_output=True)
    assert load(tmp_path / "run.xml").frame.select("system", "task", "passed").rows() == [
        ("m", "test_it::test_a", True),
        ("m", "test_it::test_b", False),
    ]


def test_mavens_earlier_attempts_are_failed_trials(tmp_path):
    xml = '<testsuite tests="1"><testcase name="a" time="1,234.5"><flakyFailure/></testcase></testsuite>'
    frame = load(write(tmp_path / "run.xml", xml)).frame
    assert frame.select("passed", "seconds").rows() == [(False, None), (True, 1234.5)]


def test_files_are_systems_unless_merged(tmp_path):
    write(tmp_path / "night-1.xml", JUNIT)
    write(tmp_path / "night-2.xml", JUNIT.replace("03:04:05", "04:04:05"))
    assert load(tmp_path).frame["system"].unique().sort().to_list() == ["night-1", "night-2"]
    assert load(tmp_path, merge=True).frame["system"].to_list() == ["night"] * 14


def test_entities_are_not_expanded(tmp_path):
    xml = '<!DOCTYPE t [<!ENTITY a "aaaa">]><testsuite><testcase name="&a;"/></testsuite>'
    with pytest.raises(TrialbookError, match="XML entities"):
        load(write(tmp_path / "run.xml", xml))
