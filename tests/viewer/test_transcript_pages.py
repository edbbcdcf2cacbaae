"""The pages of one trial and of two, in Chromium."""

from dataclasses import replace
from urllib.request import urlopen

import pytest

from tests.browsing import MARKUP, chromium, visiting
from tests.reporting.shown_trials import REPLY, SVG, chain, png, rich_trial
from tests.viewer.viewing import fetch, served
from trialbook import report
from trialbook.book.database import Header
from trialbook.book.writing import Contents, writing
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Step, Trial

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
HUGE = "\n".join(f"row {at} of a very long listing" for at in range(160_000))
FITS = "document.documentElement.scrollWidth <= document.documentElement.clientWidth"
IDS = "[...document.querySelectorAll('[id]')].map(each => each.id)"


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    said = (
        ChatMessage(("user", "assistant")[at % 2], f"**Turn {at}.** " + "word " * 50) for at in range(1000)
    )
    long = Trial("secret-system", "refund", 4, messages=chain(*said), steps=[Step("tool", "ls", None, HUGE)])
    trials = [rich_trial(1), rich_trial(2, amount=12), rich_trial(3), replace(long, passed=True)]
    path, header = tmp_path_factory.mktemp("runs") / "b.db", Header("id", "desk", 0.0, "0", {}, {}, trials=4)
    plan = Contents(header, [{"name": "secret-system"}], [{"id": "refund"}], [("secret-system", "refund")])
    with writing(path, plan) as writer:
        writer.add_all((trial, False) for trial in trials)
    return path


@pytest.fixture(scope="module")
def address(book):
    with served(book) as found:
        yield found


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def style(element, name):
    return element.evaluate(f"each => getComputedStyle(each).{name}")


def is_clamped(entry):
    return entry.locator(".clamped > div").evaluate("each => each.scrollHeight > each.clientHeight")


def in_view(element):
    return element.evaluate(
        "each => (top => 0 <= top && top < innerHeight)(each.getBoundingClientRect().top)"
    )


def test_a_trial_reads_as_a_conversation(browser, address):
    with visiting(browser, address) as page:
        page.goto(f"{address}trials?id=1")
        names = page.locator(".entry header b").all_text_contents()
        assert names[:5] == ["system prompt", "user", "assistant", "bash", "expert"]
        shown = page.locator(".transcript").inner_text()
        assert "Hidden rule." not in shown and "Deep thought." not in shown
        for text in (
            f"2*3*4 dollars. {MARKUP}",
            "cd /app\nls -l",
            "first line\n    second line",
            "<answer>12",
        ):
            assert text in shown
        for text in ("1,200 in · 30 out · $0.0200", "HTTP 429", "KeyError", "warning: low disk", "Context"):
            assert text in shown

        reply = page.locator("#m9")
        assert reply.locator("td").all_inner_texts() == ["A1", "$12"] and reply.locator("ol li").count() == 2
        light = style(reply.locator(".k").first, "color")
        page.emulate_media(color_scheme="dark")
        assert len({light, style(reply.locator(".k").first, "color"), style(reply, "color")}) == 3
        reply.get_by_text("Raw text").click()
        assert reply.locator(".raw").inner_text() == REPLY and not reply.locator("table").is_visible()

        outer, inner = (page.locator(f"{each} > div").bounding_box() for each in ("#m5", "#m7"))
        assert inner["x"] > outer["x"]
        assert page.locator("#m7 .track i").get_attribute("style") == "left:40.00%;width:40.00%"
        assert page.locator(".entry.failed").get_attribute("id") == "m8"
        assert page.locator("#m8 .arguments .differs").inner_text().split() == ["amount", "21"]

        # The verdicts stay in view at the end of the page, and lead to their entries.
        page.locator(".made").scroll_into_view_if_needed()
        assert in_view(page.get_by_text("expected 12, got 21"))
        expected = page.locator(".expected")
        assert expected.first.locator(".differences").inner_text().split()[1:] == [
            "expected",
            "12",
            "actual",
            "21",
        ]
        assert "never called" in expected.last.inner_text()
        page.locator(".signs a").first.click()
        assert page.locator(":target").get_attribute("id") == "m8" and in_view(page.locator("#m8"))

        assert is_clamped(page.locator("#m7"))
        page.get_by_text("Show all 80 lines").click()
        assert not is_clamped(page.locator("#m7"))
        page.get_by_text("Unfold all").click()
        assert page.get_by_text("Deep thought.").is_visible() and page.get_by_text("'made'").is_visible()
        page.wait_for_function("[...document.images].map(each => each.naturalWidth).join() == '240,240'")
        with page.expect_download() as saved:
            page.locator(".file", has_text="a.bin").get_by_text("Download").click()
        assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("a.bin", b"\0\1")


def test_a_link_and_a_search_open_what_is_folded(browser, address):
    with visiting(browser, address) as page:
        page.goto(f"{address}trials?id=1&search=ärger+HIDDEN+%22line+77%22#m3")
        assert page.get_by_text("Deep thought.").is_visible()
        assert style(page.locator("#m3 > div"), "boxShadow") != style(page.locator("#m2 > div"), "boxShadow")
        assert page.locator("mark:visible").all_inner_texts() == ["Hidden", "line 77", "Ärger"]
        assert not is_clamped(page.locator("#m7"))
        page.locator("#m3 summary").click()
        assert not page.get_by_text("Deep thought.").is_visible()


def test_no_attachment_or_file_is_sent_as_one_that_can_run(address):
    sent = {}
    for key in ("m2-file-0", "m2-file-1", "file-2"):
        with urlopen(f"{address}part?id=1&key={key}") as reply:
            assert reply.headers["X-Content-Type-Options"] == "nosniff"
            sent[key] = reply.headers.get_content_type(), reply.read()
    assert sent["m2-file-0"] == ("image/png", png()) and sent["m2-file-1"] == ("text/plain", SVG)
    assert sent["file-2"][0] != "text/html"
    assert {fetch(address, f"/part?{each}")[0] for each in ("id=1&key=none", "id=9&key=m1", "")} == {404}


@pytest.mark.slow
def test_1000_messages_and_a_result_of_5_mb_make_a_light_page(browser, address):
    with visiting(browser, address) as page:
        assert len(page.goto(f"{address}trials?id=4#m900").body()) < 1_500_000
        assert page.locator(".entry").count() == 1001 and in_view(page.locator("#m900"))
        laid_out = "all => all.filter(each => each.checkVisibility({contentVisibilityAuto: true})).length"
        assert page.locator(".entry > div").evaluate_all(laid_out) < 200
        whole = page.get_by_text("Open in full").last.get_attribute("href")
    assert fetch(address, whole) == (200, HUGE)


def test_two_trials_stand_in_rows_and_on_a_phone_take_turns(browser, address):
    with visiting(browser, address) as page:
        page.goto(f"{address}trials?id=1&id=2")
        assert len(ids := page.evaluate(IDS)) == len(set(ids))
        parted = page.locator("#first-difference + .row")
        assert [each.split() for each in parted.locator(".arguments .differs").all_inner_texts()] == [
            ["amount", "21"],
            ["amount", "12"],
        ]
        assert page.locator(".findings .differs .outcome").all_inner_texts() == ["missed", "met"]
        first, second = (page.locator(each).bounding_box() for each in ("#m8", "#b-m8"))
        assert first["y"] == second["y"] and second["x"] > first["x"] + first["width"]
        page.set_viewport_size(PHONE["viewport"])
        first, second = (page.locator(each).bounding_box() for each in ("#m8", "#b-m8"))
        assert second["y"] > first["y"] and first["width"] > 330 and page.evaluate(FITS)
    assert "The two trials have the same steps." in fetch(address, "/trials?id=1&id=3")[1]


def test_the_report_has_the_same_view_without_a_script(browser, book, here):
    report(book, "report.html")
    with visiting(browser, (here / "report.html").as_uri(), **PHONE) as page:
        assert len(ids := page.evaluate(IDS)) == len(set(ids))
        page.locator(".trial > summary").nth(1).click()
        page.locator("#t2-m3 .number").click()
        assert page.locator("#t2-m3").get_by_text("Deep thought.").is_visible()
        page.locator("#t2-m7 .number").click()
        assert not is_clamped(page.locator("#t2-m7")) and page.evaluate(FITS)
        assert page.locator("#t2-m2 img").get_attribute("src").startswith("data:image/png;base64,")
