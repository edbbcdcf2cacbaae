"""A plug-in metric works wherever a built-in one does, and an unsound one gets a clear error."""

import sys

import pytest

import trialbook
from trialbook import TrialbookError
from trialbook.records.messages import Message
from trialbook.records.registry import METRICS

MODULE = """
import polars as pl
from trialbook.analysis.metrics import Metric

FIELDS = dict(
    label="Escalated",
    gloss="handed to a person",
    meaning="the share of trials that are handed to a person",
    value=lambda trial: trial.number("escalated"),
    needs=("escalated",),
    higher_is_better=False,
)
METRIC = {metric}
"""
LOOKUPS = "unit='count', needs=('lookups',), value=lambda trial: trial.number('lookups')"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a metric whose fields differ from those of `FIELDS` as given."""

    def install(changes="", name="escalation", metric=None):
        site = tmp_path / "site"
        (site / "acme-1.dist-info").mkdir(parents=True)
        (site / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
        (site / "acme-1.dist-info/entry_points.txt").write_text(
            f"[trialbook.metrics]\n{name} = acme:METRIC\n"
        )
        (site / "acme.py").write_text(MODULE.format(metric=metric or f"Metric(**FIELDS | dict({changes}))"))
        monkeypatch.syspath_prepend(site)
        METRICS.refresh()

    yield install
    sys.modules.pop("acme", None)
    METRICS.refresh()


@pytest.fixture
def trials(tmp_path):
    """Each system tries 20 tasks twice. `calm` escalates 4 trials, and `nervous` 30."""
    lines = ["system,task,trial,passed,escalated,lookups"]
    for system, escalated, lookups in (("nervous", 30, 6), ("calm", 4, 2)):
        for at in range(40):
            row = system, f"t{at // 2}", at % 2 + 1, at % 4 > 0, int(at < escalated), lookups + at % 2
            lines.append(",".join(map(str, row)))
    (path := tmp_path / "trials.csv").write_text("\n".join(lines))
    return path


def test_every_built_in_metric_passes_the_validation_and_can_be_translated():
    for key in METRICS.built_in:
        assert isinstance(METRICS[key].gloss, Message)
        assert isinstance(METRICS[key].meaning, Message)


def test_a_plugin_is_scored_in_every_output(install, trials, cli):
    install()
    result = trialbook.score(trials)
    assert [result[name].metrics["escalation"].value for name in ("calm", "nervous")] == [0.1, 0.75]
    assert "Escalated" in result.to_markdown()
    printed = cli("score", trials, "--system", "calm", "--json").json
    assert printed["systems"][0]["metrics"]["escalation"]["value"] == 0.1
    (row,) = (line for line in cli("score", trials, "--system", "calm").out.splitlines() if "Escal" in line)
    assert "10.0%" in row
    assert "handed to a person" in row


def test_a_plugin_is_in_the_report(install, trials, cli, tmp_path):
    install("title='Handed over'")
    cli("report", trials, "-o", tmp_path / "report.html")
    assert "Handed over" in (tmp_path / "report.html").read_text()


def test_a_plugin_rate_can_be_the_headline_of_a_report(install, trials, cli, tmp_path):
    install("higher_is_better=True")
    cli("report", trials, "--scheme", "escalation", "-o", tmp_path / "report.html")
    assert "Escalated is the share of trials" in (tmp_path / "report.html").read_text()


def test_a_plugin_is_a_scheme_with_its_own_direction(install, trials):
    install()
    result = trialbook.score(trials, scheme="escalation,errors=exclude")
    assert [system.system for system in result.systems] == ["calm", "nervous"]
    meaning = "Escalated is the share of trials that are handed to a person, every task counting equally."
    assert meaning in trialbook.score(trials, scheme="escalation").to_markdown()
    compared = trialbook.compare(trials, scheme="escalation", baseline="nervous", candidate="calm").to_dict()
    assert (compared["difference"]["value"], compared["verdict"]) == (-0.65, "better")
    assert "better" in trialbook.history(trials, scheme="escalation").to_markdown()


def test_a_plugin_gates_a_check(install, trials):
    install()
    for limits, expected in (
        ({"max": {"escalation": 0.2}}, "calm"),
        ({"min": {"escalation": 0.2}}, "nervous"),
    ):
        conditions = trialbook.check(trials, **limits).conditions
        assert [condition.system for condition in conditions if condition.passed] == [expected]


def test_a_count_has_no_upper_end_and_no_unit(install, trials, cli):
    install(LOOKUPS, name="lookups")
    assert "Score: 2.50 (" in cli("score", trials, "--system", "calm", "--scheme", "lookups").out
    assert "at most 3" in trialbook.check(trials, max={"lookups": 3}).to_markdown().replace("≤", "at most")
    assert "−4.00" in trialbook.compare(trials, scheme="lookups", baseline="nervous").to_markdown()


def test_the_best_try_is_the_lowest_where_less_is_better(install, trials):
    install(f"{LOOKUPS}, repeats='best'")
    assert trialbook.score(trials)["calm"].metrics["escalation"].value == 2


def test_a_ratio_pools_its_two_sums(install, trials):
    install(f"{LOOKUPS}, weighting='trial', denominator=lambda trial: trial.passed")
    assert trialbook.score(trials)["calm"].metrics["escalation"].value == pytest.approx(100 / 30)


def test_a_plugin_may_combine_a_named_value(install, trials):
    install("value='pass', repeats='worst', needs=(), higher_is_better=True")
    assert trialbook.score(trials)["calm"].metrics["escalation"].value == 0.5


def test_a_plugin_is_left_out_where_the_data_lacks_its_column(install):
    install()
    rows = [{"task": "t", "passed": True}]
    assert "escalation" not in trialbook.score(rows).systems[0].metrics
    with pytest.raises(TrialbookError, match="no trial has a value in the column 'escalated'"):
        trialbook.score(rows, scheme="escalation")


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ("unit='percent'", "`unit` must be one of rate, seconds, usd, count"),
        ("label=''", "`label` must be text"),
        ("needs='escalated'", "`needs` must be a tuple"),
        ("higher_is_better='no'", "True or False"),
        ("value=lambda trial: 0.5", "returns a polars expression"),
        ("value=lambda trial: trial.nothing", "no attribute 'nothing'"),
        ("value='luck'", "one of pass, reward"),
        ("value='reward'", "its own unit, direction and columns"),
        ("denominator=lambda trial: trial.passed", "`weighting` must be 'trial'"),
        ("weighting='trial', repeats='best'", "leave `repeats` out"),
        ("value=lambda trial: trial.number('lookups')", "from 0 to 1, and it gave 6 for the task 't0'"),
        ("value=lambda trial: trial.reward / trial.reward", "it gave nan"),
        ("unit='count', value=lambda trial: -trial.reward", "0 or more, and it gave -1"),
        ("weighting='trial', denominator=lambda trial: trial.passed", "from 0 to its denominator"),
        ("weighting='trial', denominator=lambda trial: -trial.passed", "a denominator must be"),
        ("value=lambda trial: trial.number('task')", "its expression failed"),
        ("value=lambda trial: pl.col('undeclared')", "its expression failed"),
        ("value=lambda trial: trial.reward.mean()", "a value for each trial"),
    ],
)
def test_an_unsound_plugin_is_named_with_its_problem(install, trials, changes, problem):
    install(changes)
    with pytest.raises(TrialbookError, match=rf"metric plug-in 'escalation' \(acme:METRIC\).*{problem}"):
        trialbook.score(trials)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"metric": "FIELDS"}, "must be an instance"),
        ({"name": "Rate"}, "lower-case"),
        ({"name": "tau"}, "Rename"),
    ],
)
def test_a_plugin_needs_the_right_type_and_a_free_name(install, trials, given, problem):
    install(**given)
    with pytest.raises(TrialbookError, match=problem):
        trialbook.score(trials)
