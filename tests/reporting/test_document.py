"""Every renderer handles every block."""

import subprocess
import sys
from typing import get_args

import pytest

from trialbook.analysis.figures import Figure
from trialbook.reporting import document as d
from trialbook.reporting.render.html import _templates, fragment
from trialbook.reporting.render.markdown import markdown
from trialbook.reporting.render.terminal import plain_text

TEXT = "<i>seen"
FIGURE = Figure(0.5, 0.25, 0.75, 4, 4)
TABLE = d.table(["Name", "", "Rate"], [[TEXT, d.Cell("", bar=FIGURE), d.Cell("50%", "25–75", shade=0.5)]])
BLOCKS = [
    d.Heading(TEXT),
    d.Paragraph(TEXT),
    d.Verbatim(TEXT),
    d.Bullets([TEXT], ["Lead."]),
    TABLE,
    d.Aside(TEXT),
    d.Chart(
        "Caption", [d.WaterfallPlot("Title", ["from", "step", "to"], [0.5, 0.25])], [TABLE], layout="thirds"
    ),
    d.Folded("Summary", [d.Paragraph(TEXT)]),
    d.Switcher("Label", [("first", []), ("second", [d.Paragraph(TEXT)])]),
    d.Question("Why?", "So.", [("Title", TEXT, "Advice.")]),
    d.Cards([d.Card("Title", "50%", TEXT)]),
    d.FoldedTrial(TEXT, "system", "fail", "failed", "Cause", [], ""),
]


def page(blocks):
    return _templates().get_template("blocks.html").module.blocks(blocks)


def test_every_kind_of_block_is_tried():
    assert set(map(type, BLOCKS)) == set(get_args(d.Block))


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: type(block).__name__)
def test_each_renderer_shows_the_text_as_text(block):
    assert TEXT in plain_text([block])
    assert (TEXT if isinstance(block, d.Verbatim) else "&lt;i&gt;seen") in markdown([block])
    for markup in (fragment([block]), page([block])):
        assert "&lt;i&gt;seen" in markup and TEXT not in markup


def test_a_chart_falls_back_to_its_table_without_the_bars():
    chart = d.Chart("Caption", [d.IntervalPlot([("a", FIGURE, True)])], [TABLE])
    assert markdown([chart]) == "| Name | Rate |\n|---|--:|\n| &lt;i&gt;seen | 50% (25–75) |\n"


def test_only_an_html_page_imports_matplotlib():
    script = """
import sys, trialbook
rows = [{"system": "a", "task": f"t{at}", "passed": at > 0} for at in range(3)]
made = trialbook.report(rows)
made.to_markdown(), made.score.to_text(), made.score.to_html()
assert "matplotlib" not in sys.modules
assert "<svg" in made.to_html() and "matplotlib" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
