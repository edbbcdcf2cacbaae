"""What a report says, in both languages and both forms."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import trialbook
from tests.browsing import MARKUP
from tests.manual import blocks
from trialbook.analysis.audit.findings import Finding
from trialbook.api.report import report
from trialbook.reporting.sections import findings

ROOT = Path(__file__).parents[2]


def words(page, section=None):
    """The text that a reader sees, without what was recorded in a trial."""
    if section:
        page = re.search(f'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    page = re.sub(r"<(style|script|pre|code)\b.*?</\1>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def rows(**passes):
    """For each system, one try at each task: `1` passes, `0` fails, and `-` was not run."""
    return [
        {"system": system, "task": f"t{at}", "passed": sign == "1"}
        for system, signs in passes.items()
        for at, sign in enumerate(signs)
        if sign != "-"
    ]


def suite(agent, tasks=2, **more):
    listed = [{"id": f"t{at}", "prompt": "go", "expect": "ok"} for at in range(tasks)]
    return {"name": "desk", "systems": [{"name": "s", "agent": {"python": agent}}], "tasks": listed, **more}


@pytest.mark.parametrize(
    ("data", "headline"),
    [
        (rows(a="1" * 30, b="0" * 30), "“a” leads with 100.0% (pass@1). Its lead is more than chance."),
        (rows(a="110", b="100"), "“a” leads with 66.7% (pass@1). Its lead over “b” could be chance."),
        (rows(a="10", b="01"), "“a” and “b” tie at 50.0% (pass@1)."),
        (rows(a="1000"), "“a” scores 25.0% (pass@1)."),
        (rows(a="11000000", b="10------"), "“a” leads with 100.0% (pass@1 on the 2 tasks that all share)."),
        (rows(a="1-", b="-0"), "No task is shared by all the systems, so they cannot be ranked."),
    ],
)
def test_the_verdict_claims_only_what_is_shown(data, headline):
    assert report(data).to_markdown().split("\n\n")[1].startswith(headline)


def test_the_verdict_says_which_spread_may_be_chance():
    grid = {
        ("m", "h"): "1" * 38 + "00",
        ("m", "i"): "1" * 37 + "000",
        ("n", "h"): "0" * 40,
        ("n", "i"): "0" * 40,
    }
    data = [
        row | {"system": m + h, "model": m, "harness": h} for (m, h), x in grid.items() for row in rows(s=x)
    ]
    said = report(data).to_markdown()
    assert "only the model moves the score by up to 95.0 points. " in said
    assert "only the harness moves the score by up to 2.5 points, which may be chance." in said


def test_the_verdict_counts_runs_in_a_row_on_all_tasks():
    data = rows(a="110") + rows(a="100") + rows(a="10-")
    assert "Right 2 times in a row: 33.3%." in report(data).to_markdown()


@pytest.mark.parametrize("favoured", [True, False])
def test_the_verdict_says_when_the_lead_is_the_judges_doing(favoured):
    fair = {"claude-4": 20 if favoured else 50, "gpt-5": 30, "qwen3": 10}
    data = [
        {"model": model, "task": f"t{at}", "criterion": "c", "judge": judge}
        | {"met": at < (50 if (judge, model) == ("claude-3", "claude-4") else passes)}
        for judge in ("claude-3", "gemini-2")
        for model, passes in fair.items()
        for at in range(60)
    ]
    (headline,) = (line for line in report(data).to_markdown().split("\n") if "leads with" in line)
    doubts = (
        "the judge “claude-3” favours it, as work of its own family, by 50.0 points",
        "depends on the judge",
    )
    assert [doubt in headline for doubt in doubts] == [favoured] * 2, headline


def test_an_unknown_cost_is_listed_and_not_placed():
    prices = {"dear": 2.0, "cheap": 0.5, "mute": None}
    data = [row | {"cost_usd": prices[row["system"]]} for row in rows(dear="111", cheap="110", mute="100")]
    page = report(data).to_html()
    assert "$2.00 a task" in words(page, "verdict")
    assert (
        "#3 mute 33.3%" in (cost := words(page, "cost"))
        and "too little of their cost is known: mute." in cost
    )
    assert "mute" not in "".join(re.findall("<svg.*?</svg>", page.partition('id="cost"')[2]))


def test_a_run_gives_its_steps_and_says_that_it_is_partial(here):
    run = trialbook.run(suite(lambda prompt: MARKUP, tasks=3), limit=2)
    for data in (run, run.book):
        page = report(data).to_html()
        assert "<h1>desk</h1>" in page and MARKUP in html.unescape(page) and MARKUP not in page
        assert "not the suite's score" in words(page.partition("<main>")[0])


def test_a_run_that_stopped_by_its_rule_speaks_of_its_own_suite(here):
    systems = [
        {"name": "a", "agent": {"python": lambda _: "ok"}},
        {"name": "b", "agent": {"python": lambda _: ""}},
    ]
    run = trialbook.run(suite(None, tasks=80, systems=systems), until="decided")
    page = report(run).to_html()
    assert words(page).count("many trials of every task of this suite") >= 2
    assert "tasks like these" not in words(page) and 'class="alert"' in page
    assert "jeder Aufgabe dieser Suite" in report(run, lang="de").to_markdown()


def test_a_foreign_log_gives_its_steps(shared_data):
    page = report(shared_data / "tau-bench").to_html()
    assert page.count('class="entry system"') == page.count("<h4>Expected actions</h4>") == 20
    assert "get_reservation_details" in page and 'class="cut"' not in page
    assert str(shared_data) not in page


def test_a_note_names_its_file_but_not_the_folder(here):
    for name in ("first.csv", "second.csv"):
        pl.DataFrame(rows(a="10")).write_csv(here / name)
    made = report([here / "first.csv", here / "second.csv"])
    assert any(str(here) in notice.message for notice in made.warnings)
    assert "second.csv" in words(made.to_html(), "notes") and str(here) not in made.to_html()


def test_about_answers_the_questions(cli, here):
    pl.DataFrame(rows(a="10")).write_csv("trials.csv")
    Path("about.yaml").write_text("built_by: Acme QA\ntasks_public: false\n")
    assert cli("report", "trials.csv", "--about", "about.yaml", "-o", "out/r.html").code == 0
    said = words(Path("out/r.html").read_text(), "questions")
    assert "Acme QA" in said and "The tasks are private." in said


def test_markup_shows_as_text_in_markdown_and_the_terminal(cli, here):
    names = [f"12. {MARKUP}", "[a](http://x.test) | *b* `c` \x1b[31m @team"]
    lines = (json.dumps(row) for row in rows(**dict(zip(names, ("11", "10"), strict=True))))
    Path("trials.jsonl").write_text("\n".join(lines))
    ran = cli("report", "trials.jsonl", "-o", "-", "--title", names[0])
    shown = MarkdownIt("commonmark").enable("table").render(ran.out)
    ours = {"h3", "p", "ul", "li", "strong", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", shown)) <= ours
    cells = [html.unescape(cell) for cell in re.findall("<tr>\n<td>(.*?)</td>", shown)]
    assert cells == [names[0], names[1].replace("\x1b", "\\x1b").replace("@", "@\u2060")]
    assert "\x1b" not in ran.out + ran.err
    terminal = cli("score", "trials.jsonl").out
    assert MARKUP in terminal and "\x1b" not in terminal


def test_every_finding_has_a_title():
    assert set(findings._WORDINGS) == set(Finding.__subclasses__())


@pytest.mark.parametrize(
    ("systems", "tasks", "left_out"),
    [
        (2, 2_500, ["100 of 2,500 tasks", "first 10 trials", "24 largest of 2,500 domains", "Left out: "]),
        pytest.param(50, 200, ["100 of 200 tasks", "first 16 systems"], marks=pytest.mark.slow),
        pytest.param(1_000, 50, ["first 50 systems", "leaves out 950 more"], marks=pytest.mark.slow),
    ],
)
def test_100_000_trials_fit_in_10_mib_and_the_page_says_what_it_left_out(systems, tasks, left_out):
    row = pl.int_range(100_000)
    task = pl.format("{}{}", pl.lit("long task " * 30), row // systems % tasks)
    frame = pl.select(
        system=pl.format("{}{}", row % systems, pl.lit(" <long system>" * 20)),
        task=task,
        domain=task,
        reward=pl.Series(np.random.default_rng(0).choice([0, 0.5, 1], 100_000)),
        cost_usd=1 + row % systems,
        error=pl.lit("x" * 200),
    )
    made = report(frame)
    page = made.to_html()
    assert len(page.encode()) < 10 * 2**20 and len(made.to_markdown()) < 65_536
    assert [phrase for phrase in left_out if phrase not in words(page)] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o trials.csv", "ends in .html"),
        ("-o r.pdf", "print the page"),
        ("-o .", "is a folder"),
        ("-o trials.csv/r.md", "Cannot write trials.csv/r.md"),
        ("--lang fr", "en, de"),
        ("--scheme all", "only its headline"),
        ("--scheme spread", "does not measure success"),
        ("--about none.yaml", "none.yaml"),
    ],
)
def test_bad_input_gets_one_message_and_no_file(cli, here, flags, message):
    pl.DataFrame(rows(a="10")).write_csv("trials.csv")
    ran = cli("report", "trials.csv", *flags.split())
    assert (ran.code, ran.out) == (2, "") and message in ran.err
    assert [path.name for path in here.iterdir()] == ["trials.csv"]


def test_the_commands_and_the_snippet_of_the_docs_run(cli, here):
    trialbook.run(suite(lambda prompt: "ok"))
    page = (ROOT / "docs/guides/report.md").read_text()
    commands = re.findall(r"^trialbook (report .*?)(?: +#.*)?$", page, re.MULTILINE)
    assert [cli(*shlex.split(command)).code for command in commands] == [0, 0, 0]
    (snippet,) = blocks("docs/guides/report.md", "python")
    exec(snippet, {})
    assert {"report.html", "report.md", "bericht.html", "week-12.html"} <= {it.name for it in here.iterdir()}
