"""The pages of audit, compare, history, check, plan, choose, judges and calc, in both languages."""

import contextlib
import re
import runpy
from xml.etree import ElementTree

import polars as pl
import pytest

import trialbook
from tests.conftest import ROOT
from trialbook.reporting.render.markdown import markdown
from trialbook.reporting.translation import using_language

ENGLISH_WORDS = r"the|of|and|is|are|with|to|for|not|than|each|tasks?|trials?|points|passes|costs?|better|yes"
RIDE = {"direct": 50, "brief": 15, "check": 10.5, "pass_rate": 0.8}

PAGES = {
    "audit": lambda: trialbook.audit("designs", scheme="best", about={"judged_by": ["gpt-5", "human"]}),
    "claims": lambda: trialbook.audit(ROOT / "examples/claims/two-posts.yaml"),
    "compare": lambda: trialbook.compare("designs/v1.jsonl", "designs/v2.jsonl"),
    "ranking": lambda: trialbook.compare("designs"),
    "history": lambda: trialbook.history("designs"),
    "check": lambda: trialbook.check(
        "designs/v2.jsonl", min_low={"pass@1": 0.505}, max_cost=2.5, baseline="designs/v1.jsonl", margin=0.05
    ),
    "check of unknown figures": lambda: trialbook.check(
        [{"system": "s", "task": "t", "passed": True}], min={"pass@1": 0.5, "pass^3": 0.5}, max_cost=1
    ),
    "plan": lambda: trialbook.plan(rate=0.7, tasks=20, cost=0.5),
    "choose": lambda: trialbook.choose("grid.csv", delegation={"direct": 300}),
    "delegation": lambda: trialbook.choose(delegation=RIDE, usage=ROOT / "examples/choosing/usage.csv"),
    "judges": lambda: trialbook.judges("verdicts.csv"),
    "judges without labels": lambda: trialbook.judges(
        pl.read_csv("verdicts.csv").filter(~pl.col("judge").str.starts_with("human"))
    ),
    "judges of one system": lambda: trialbook.judges("verdicts.csv", system="claude-agent"),
    "repeats": lambda: trialbook.calc.repeats(0.8),
    "rate needed": lambda: trialbook.calc.rate_needed(0.95),
    "gated": lambda: trialbook.calc.gated(0.8, gates_held=False),
    "per million": lambda: trialbook.calc.per_million(1504, 320_000_000),
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("examples")):
        for name in ("choosing", "designs", "judged"):
            runpy.run_path(str(ROOT / "examples" / name / "simulate.py"), run_name="__main__")
    return folder


def decimals(text, mark):
    return sorted(re.findall(rf"(\d+){re.escape(mark)}(\d+)", text))


@pytest.mark.parametrize("page", PAGES)
def test_a_german_page_has_the_same_figures_and_no_english(examples, monkeypatch, page):
    monkeypatch.chdir(examples)
    with using_language("de"):
        result = PAGES[page]()
        german = markdown(result.blocks())
    english = markdown(result.blocks())
    assert decimals(english, ".") and decimals(german, ",") == decimals(english, ".")
    assert decimals(german, ".") == decimals(english, ",")
    # Commands, flags, keys and the codes of findings are the same in every language.
    prose = re.sub(r"`.*?`|--\S+ \w+|! [a-z-]+:|\([a-z_]+\)", "", german.replace("\\", ""))
    assert re.findall(rf".{{0,20}}\b(?:{ENGLISH_WORDS})\b.{{0,20}}", prose) == []
    assert re.findall(r"\d%|\$\d", prose) == []


@pytest.mark.parametrize("page", ["audit", "claims", "check", "delegation", "gated"])
def test_the_json_is_english_in_every_language(examples, monkeypatch, page):
    monkeypatch.chdir(examples)
    with using_language("de"):
        entries = PAGES[page]().to_dict()
    assert entries == PAGES[page]().to_dict()


def test_junit_keeps_its_test_names_in_german():
    result = trialbook.check([{"task": "t", "passed": False}], min={"pass@1": 0.5}, min_low={"pass@1": 0.5})
    english, german = (list(ElementTree.fromstring(result.to_junit(lang))[0]) for lang in ("en", "de"))
    assert [case.get("name") for case in german] == ["pass@1 ≥ 50%", "pass@1 lower bound ≥ 50%"]
    assert english[0].find("failure").get("message").endswith("on 1 task")
    assert german[0].find("failure").get("message").endswith("bei 1 Aufgabe")


@pytest.mark.parametrize("left_out", [None, "built_by", "judged_by", "tasks_public", "tasks_from", "effort"])
def test_an_audit_offers_about_only_if_something_is_not_stated(left_out):
    about = {"built_by": "Acme", "vendor_built": False, "judged_by": "code", "tasks_public": True}
    about |= {"tasks_from": "Tickets", "harness": "h", "effort": "none", left_out: None}
    about.pop(None, None)
    result = trialbook.audit([{"task": "t", "passed": True, "model": "m", "cost_usd": 1}], about=about)
    for lang in ("en", "de"):
        assert ("--about" in result.to_markdown(lang)) == (left_out is not None)


def test_the_report_and_choose_use_the_same_sentences(examples, monkeypatch):
    monkeypatch.chdir(examples)
    command, report = trialbook.choose("grid.csv").to_markdown(), trialbook.report("grid.csv").to_html()
    shared = re.findall(r"^(?:Changing only .* the score|An outlier: birch scores).*", command, re.MULTILINE)
    assert len(shared) == 3 and all(f"<p>{paragraph}</p>" in report for paragraph in shared)
    assert all("shown to be within 5 points of the best is" in page for page in (command, report))


def test_a_report_on_labels_alone_names_no_model_judge():
    labels = [{"task": f"t{at}", "judge": "human", "met": at > 0} for at in range(3)]
    assert "were judged by" not in trialbook.report(labels).to_html()
