"""Each page of the viewer, and the report's transcripts, on the demo and other tools' logs in Chromium."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

import trialbook
from tests.browsing import chromium, visiting
from tests.viewer.test_sources import assert_counts_are_those_of_diagnose
from tests.viewer.viewing import served

pytestmark = pytest.mark.slow

FITS = "document.documentElement.scrollWidth <= document.documentElement.clientWidth"


class Source(NamedTuple):
    path: Path
    trials: int
    #: Words that some trials have in their transcripts.
    search: str
    #: What stands beside the first trial that they find.
    finding: str
    address: str = ""


SOURCES = {
    "demo": (648, "CONFIRMATION product_id", "card-private"),
    "tau-bench": (200, '"NOT enough seats" hat229', "Expected actions"),
    "inspect/browser-agent.json": (1, "WEB_BROWSER_go institute", "met (C)"),
    "harbor": (113, "READELF a.out", "verifier"),
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module", params=SOURCES)
def source(request):
    name = request.param
    path = (
        request.getfixturevalue("demo") if name == "demo" else request.getfixturevalue("shared_data") / name
    )
    with served(path) as address:
        yield Source(path, *SOURCES[name], address)


@pytest.fixture
def page(browser, source):
    with visiting(browser, source.address) as opened:
        yield opened


def go(page, act, *given):
    """Does what leads to another page, which must fit a phone and a desktop."""
    with page.expect_navigation():
        act(*given)
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FITS)


def number(page, selector):
    return int(re.match(r"[\d,]+", page.inner_text(selector))[0].replace(",", ""))


def test_the_list_and_the_grid_hold_the_trials_that_score_counts(page, source):
    systems = trialbook.score(source.path).systems
    passes = sum(round(each.metrics["tcr"].value * each.trials) for each in systems)
    assert number(page, "#found") == source.trials == sum(each.trials for each in systems)
    assert set(page.locator("#systems b").all_inner_texts()) == {each.system for each in systems}
    go(page, page.get_by_role("link", name="Grid").click)
    assert [page.locator(each).count() for each in ("a.square", "a.square.pass")] == [source.trials, passes]
    rates = [int(each.rstrip("%")) for each in page.locator(".grid td.r").all_inner_texts()]
    assert rates == sorted(rates)
    hardest = page.inner_text(".grid tbody th a")
    go(page, page.locator("a.square").first.click)
    assert page.inner_text("h1") == hardest


def test_causes_are_those_of_diagnose_and_one_click_from_their_trials(page, source):
    assert_counts_are_those_of_diagnose(source.address, source.path)
    go(page, page.get_by_role("link", name="Causes").click)
    if source.trials > 1:
        count = number(page, "#why td.r")
        go(page, page.locator("#why td a").first.click)
        assert number(page, "#found") == count > 1


def test_a_search_leads_to_a_conversation_with_its_verdicts_in_view(page, source):
    page.fill("#search", source.search)
    go(page, page.keyboard.press, "Enter")
    assert 0 < page.locator("#list tbody:has(mark)").count() == min(number(page, "#found"), 100)
    go(page, page.locator(".excerpt a").first.click)
    assert page.locator(".entry:target mark").first.is_visible()
    assert page.locator(".entry.user").count() and page.locator(".entry.call .result").count()
    page.get_by_text("Unfold all").click()
    assert "\\x1b" not in page.inner_text(".transcript") and page.evaluate(FITS)
    page.locator(".entry").last.scroll_into_view_if_needed()
    assert source.finding in page.inner_text(".findings")
    assert page.locator(".findings").evaluate("each => each.getBoundingClientRect().bottom > 50")


def test_keys_turn_the_trials_and_set_two_side_by_side(page, source):
    if source.trials == 1:
        pytest.skip("it takes two trials")
    go(page, page.get_by_label("Outcome").select_option, "failed")
    for key in "jxjx":
        page.keyboard.press(key)
    go(page, page.keyboard.press, "Enter")
    go(page, page.keyboard.press, "j")
    assert page.inner_text("#position").startswith("3 of ")
    go(page, page.keyboard.press, "u")
    assert page.url.endswith("?status=failed") and page.locator("#list :checked").count() == 2
    go(page, page.keyboard.press, "c")
    page.get_by_text("Go to the first difference").click()
    assert page.locator(":target + .row.paired.differs > div").count() == 2


def test_the_report_holds_whole_conversations_or_marks_its_cuts(browser, source, here):
    trialbook.report(source.path, "report.html")
    with visiting(browser, (here / "report.html").as_uri(), viewport={"width": 390, "height": 800}) as page:
        assert page.locator(".trial .transcript").count() == (20 if source.trials > 1 else 0)
        for trial in page.locator(".trial").all():
            trial.locator("> summary").click()
            assert not trial.locator(".cut").count() or "trialbook show" in trial.inner_text()
        assert page.evaluate(FITS)
        assert source.path.name != "tau-bench" or not page.locator(".cut").count()
