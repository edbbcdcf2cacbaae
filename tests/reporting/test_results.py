"""Every result shows itself everywhere, and users' text stays text."""

import io
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from tests.analysis.tables import criterion, table
from trialbook.analysis.figures import Figure
from trialbook.api.bridge import bridge
from trialbook.api.check import check
from trialbook.api.compare import compare
from trialbook.api.diagnose import diagnose
from trialbook.api.history import history
from trialbook.api.plan import plan
from trialbook.api.score import score
from trialbook.api.show import show
from trialbook.records.trial import Fault, Step, Trial, Verdict
from trialbook.reporting import numbers
from trialbook.reporting.render.markdown import markdown
from trialbook.reporting.render.terminal import plain_text
from trialbook.reporting.sections.trial import trial_page

ODD = "[red]<b>|*x*\x1b[2J\n[a](b)"


def trials(*systems):
    return table(
        {"system": system, "task": f"{ODD}{task}", "domain": ODD, "split": ["public", "hidden"][task % 2]}
        | {"criteria": [criterion(ODD, (task + trial + at) % 3 > 0, gate=True), criterion("b", task > 0)]}
        | {"seconds": 1000.0 * (1 + task), "cost_usd": 0.001 * (1 + task), "interventions": 0, "faults": 1}
        for at, system in enumerate(systems)
        for task in range(6)
        for trial in range(3)
    )


ONE, TWO, THREE = trials(ODD), trials(ODD, "b"), trials(ODD, "b", "c")
MANY = trials(ODD, *(f"organisation/a-model-with-a-very-long-name-{at}-instruct" for at in range(5)))
RESULTS = {
    "score one": lambda: score(ONE, scheme="gdpx"),
    "score few": lambda: score(THREE, scheme="pass@2"),
    "score many": lambda: score(MANY),
    "all few": lambda: score(THREE, scheme="all"),
    "all many": lambda: score(MANY, scheme="all"),
    "show": lambda: show(TWO),
    "diagnose": lambda: diagnose(TWO),
    "diagnose many": lambda: diagnose(MANY),
    "trial": lambda: show(TWO, task=f"{ODD}1"),
    "compare": lambda: compare(TWO),
    "rank": lambda: compare(MANY),
    "history": lambda: history(MANY),
    "bridge": lambda: bridge(ONE, "reward", "pass^2"),
    "bridges": lambda: bridge(MANY, "reward", "pass^2", via="gated"),
    "check": lambda: check(ONE, min={"score": 1}, baseline=ONE),
    "plan": lambda: plan(TWO),
}


@pytest.fixture(scope="module", params=RESULTS)
def result(request):
    return RESULTS[request.param]()


def test_it_fits_80_columns_with_no_figure_broken(result):
    def printed(width):
        console = Console(file=io.StringIO(), width=width)
        console.print(result)
        return console.file.getvalue()

    narrow, wide = printed(80), printed(300)
    assert max(map(len, narrow.splitlines())) <= 80
    assert {word for word in wide.split() if word[0] in "$(+−0123456789" and len(word) < 20} <= set(
        narrow.split()
    )
    assert "\x1b" not in narrow
    assert ("[red]<b>" in wide) == ("[red]" in json.dumps(result.to_dict()))


def test_html_and_markdown_hold_no_markup_from_the_data(result):
    own = {"div", "h3", "h4", "p", "pre", "table", "thead", "tbody", "tr", "th", "td"}
    rendered = MarkdownIt("commonmark").enable("table").render(result.to_markdown())
    for page in (result._repr_html_(), f"<div>{rendered}</div>"):
        tree = ElementTree.fromstring(page)
        commands = [each for each in tree.iter("code") if each.text.startswith("trialbook ")]
        assert {element.tag for element in tree.iter() if element not in commands} <= own
        assert ("[red]<b>|*x*" in "".join(tree.itertext())) == ("[red]" in repr(result))


def test_it_gives_json_and_a_frame(result):
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["schema"] == 1
    assert result.to_frame().height > 0


def test_junit_is_well_formed_whatever_the_names():
    case = ElementTree.fromstring(check(ONE, min={"score": 1}).to_junit()).find(".//testcase")
    assert case.get("classname").startswith("[red]<b>|*x*\\x1b")


def test_a_time_and_its_interval_share_a_unit():
    assert numbers.compact(Figure(0.5, 0.25, 1.5, 2, 2, "seconds")) == "500 ms (250–1,500)"
    assert numbers.compact(Figure(1.5, 0.25, 3, 2, 2, "seconds")) == "1.50 s (0.250–3.00)"


def test_a_trial_is_printed_whole():
    trial = Trial(
        "a",
        "t",
        2,
        "agent_error",
        prompt="Ask",
        answer="```\n<b>",
        traceback="Trace",
        stderr="x" * 9000 + "end",
    )
    trial.steps = [Step("tool", "search", {"q": "milk"}, None, "down", 0.5)]
    trial.fault_log, trial.verdicts = [Fault("tool_outage", "shop")], [Verdict("sum", False, reason="not 42")]
    outcome = {"passed": False, "reward": 0.0, "status": "agent_error"}
    blocks = list(trial_page(trial, outcome, full=False))
    text = plain_text(blocks)
    shown = [
        "trial 2: failed",
        "Ask",
        "1. tool search",
        '{"q": "milk"}',
        "error: down",
        "tool outage",
        "not 42",
        "Trace",
    ]
    assert [part for part in shown if part not in text] == []
    assert text.endswith("end")
    assert text.count("x") < 5000 < plain_text(list(trial_page(trial, outcome, full=True))).count("x")
    assert "<code>```\n&lt;b&gt;" in MarkdownIt().render(markdown(blocks))


@pytest.mark.parametrize(
    ("rate", "text"), [(1, "100.0%"), (0.9999, "99.99%"), (0.0001, "0.01%"), (0, "0.0%")]
)
def test_only_all_and_none_are_written_as_100_and_0_percent(rate, text):
    assert numbers.percent(rate) == text
