from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.analysis.tables import table, tries
from trialbook.api.check import check


def passing(count, **columns):
    return tries(*"1" * count, *"0" * (50 - count), **columns)


@pytest.fixture
def gate(cli):
    pl.DataFrame(passing(40, system="ours", cost_usd=0.1)).write_csv("new.csv")
    for name, count in {"same": 41, "better": 50}.items():
        pl.DataFrame(passing(count, system="ours")).write_csv(f"{name}.csv")
    return lambda flags: cli("check", "new.csv", *flags.split())


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--min pass@1=0.8", 0),
        ("--min 81%", 1),
        ("--min-low tcr=60%", 0),
        ("--min-low pass@1=0.8", 1),
        ("--max cost_per_task=0.1", 0),
        ("--max cost_per_success=0.1", 1),
        ("--max-cost 5", 0),
        ("--max-cost 4.99", 1),
        ("--baseline same.csv", 0),
        ("--baseline better.csv", 1),
        ("--baseline same.csv --margin 1%", 1),
        ("--baseline same.csv --margin 10%", 0),
        ("--min pass^3=0", 1),
        ("--min 0.5 --max-cost 1", 1),
        ("", 2),
        ("--min pass@1=80", 2),
        ("--min pas@1=0.8", 2),
        ("--min pass@1", 2),
        ("--min 0.5 --margin 0.1", 2),
        ("--min 0.5 --junit new.csv", 2),
    ],
)
def test_exit_codes(gate, flags, code):
    assert gate(flags).code == code


def test_junit_and_markdown_are_written_on_failure(gate):
    assert gate("--min 0.5 --max-cost 1 --junit out/check.xml --markdown out/check.md").code == 1
    suite = ElementTree.parse("out/check.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    failed = [case.get("name") for case in suite if case.find("failure") is not None]
    assert failed == ["total cost ≤ $1"]
    assert "| FAIL | ours |" in Path("out/check.md").read_text()


def test_an_unknown_cost_never_passes_a_ceiling():
    data = table(tries("1", "1", cost_usd=[0.01, None]))
    for result in (check(data, max_cost=100), check(data, max={"cost_per_task": 100})):
        assert not result
        assert result.conditions[0].problem == "the cost of 1 of its trials is unknown"


def test_excluded_errors_still_cost_money():
    rows = [*tries("1", cost_usd=1.0), {"task": "x", "status": "infra_error", "cost_usd": 5.0}]
    assert check(table(rows), max_cost=2, errors="exclude").conditions[0].figure.value == 6


def test_each_system_meets_its_namesake_in_the_baseline():
    before = table(passing(45, system="x") + passing(10, system="y"))
    result = check(table(passing(30, system="x") + passing(30, system="y")), baseline=before)
    assert {each.system: each.passed for each in result.conditions} == {"x": False, "y": True}


def test_a_baseline_on_other_tasks_fails():
    assert not check(table(tries("1")), baseline=table([{"task": "other", "passed": False}]))


def test_require_fails_a_test_with_the_table():
    check(table(passing(40)), min={"pass@1": 0.8}).require()
    with pytest.raises(AssertionError, match=r"FAIL +a +pass@1 ≥ 90% +80.0%"):
        check(table(passing(40)), min={"pass@1": 0.9}).require()
