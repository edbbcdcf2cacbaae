"""The viewer in Chromium: getting about, and a live run."""

import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil
import pytest

from tests.browsing import MARKUP, chromium, visiting
from tests.runs import wait_until, write
from tests.viewer.books import new_book, trial, write_book
from tests.viewer.viewing import served
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Verdict

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


def shows(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def test_filters_ticks_and_keys_keep_their_place(browser):
    trials = [trial(f"t{at}", at % 2 == 0, answer=MARKUP) for at in range(240)]
    with served(write_book("b.db", trials)) as address, visiting(browser, address) as page:
        page.get_by_label("Outcome").select_option("failed")
        page.wait_for_url(f"{address}?status=failed")
        assert page.inner_text("#found") == "120 trials"
        for key in "jjx":
            page.keyboard.press(key)
        page.keyboard.press("ArrowRight")
        page.wait_for_url("**status=failed&page=2")
        page.get_by_role("checkbox").first.check()

        page.keyboard.press("/")
        page.keyboard.type("jkc?")
        assert page.input_value("#search") == "jkc?" and not page.is_visible("#help")
        page.keyboard.press("Escape")
        page.keyboard.press("?")
        assert page.is_visible("#help")
        page.keyboard.press("Escape")

        page.keyboard.press("c")
        page.wait_for_url("**/trials?id=*:s:t3:1&id=*:s:t201:1&status=failed")
        assert MARKUP in page.inner_text("main") and page.locator("img").count() == 0
        page.go_back()
        assert (
            page.get_by_role("checkbox").first.is_checked()
            and page.input_value("[name=status] >> nth=1") == "failed"
        )

        page.get_by_role("link", name="t201", exact=True).click()
        shows(page, "#position", "101 of 120")
        page.wait_for_load_state()
        page.keyboard.press("k")
        page.wait_for_url("**:t199:1&status=failed")
        page.keyboard.press("u")
        page.wait_for_url(f"{address}?status=failed")
        assert page.locator("#list :checked").evaluate("box => box.value").endswith(":t3:1")


def test_a_live_list_changes_in_place(browser):
    tasks = [f"t{at}" for at in range(80)]
    with new_book("b.db", tasks) as book:
        book.add_all((trial(task, False), False) for task in tasks[10:70])
        with served("b.db") as address, visiting(browser, address) as page:
            page.goto(f"{address}?status=failed")
            box = page.get_by_role("checkbox").nth(40)
            box.check()
            page.fill("#search", "half a wor")
            page.get_by_label("Task", exact=True).fill("t4")
            box.focus()
            page.evaluate("scrollTo(0, 900)")
            box, place = box.element_handle(), box.bounding_box()["y"]

            book.add_all((trial(task, at > 2), False) for at, task in enumerate(tasks[:10]))
            shows(page, "#found", "63 trials")
            assert page.inner_text("#news") == "3 new"
            assert page.locator(".new .task").all_inner_texts() == ["t0", "t1", "t2"]
            assert box.is_checked() and box.evaluate("box => box === document.activeElement")
            assert box.bounding_box()["y"] == pytest.approx(place, abs=1)
            assert [page.input_value(each) for each in ("#search", "#filter [name=task]")] == [
                "half a wor",
                "t4",
            ]
            assert "Running 70 of 80" in " ".join(page.inner_text(".run").split())

            page.get_by_role("link", name="t0", exact=True).click()
            shows(page, "#position", "1 of 63")
            book.add_all([(trial("t70", False), False)])
            shows(page, "#position", "1 of 64")
            assert "right" in page.inner_text("#opened")
            book.regrade(trial("t0", verdicts=[Verdict("right", True, reason="on second thoughts")]))
            shows(page, "#opened", "on second thoughts")
            assert page.inner_text("#position") == "Outside the filter"


@pytest.mark.slow
def test_a_killed_run_is_told_from_a_live_and_a_finished_one(browser):
    write(
        "agent.py",
        f"""
        import os, time

        def agent(prompt):
            while prompt == "wait" and not os.path.exists({str(Path("go").absolute())!r}):
                time.sleep(0.05)
            return "ok"
        """,
    )
    write(
        "suite.yaml",
        """
        systems: [{name: s, agent: {python: "agent.py:agent"}}]
        tasks: [{id: a, prompt: go, expect: ok}, {id: b, prompt: wait, expect: ok}]
        """,
    )
    command = [sys.executable, "-m", "trialbook", "run", "suite.yaml", "--book", "b.db"]

    def kill():
        with suppress(psutil.NoSuchProcess):
            for each in [run, *run.children(recursive=True)]:
                each.kill()

    with ExitStack() as stack:
        run = stack.enter_context(psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        stack.callback(kill)
        wait_until(Path("b.db").exists, 180)
        page = stack.enter_context(visiting(browser, stack.enter_context(served("b.db"))))
        shows(page, ".run.running", "1 of 2")
        kill()
        shows(page, ".run.stopped", "Stopped before its end")
        shows(page, ".alert", "--resume")
        Path("go").touch()
        subprocess.run([*command, "--resume"], check=True, capture_output=True)
        shows(page, ".run.finished", "2 of 2")


def test_a_lost_connection_is_retried_and_another_run_is_not_taken_for_this_one(browser):
    write_book("one.db", [trial("t", answer="monday")])
    write_book("two.db", [trial("t", answer="tuesday")])
    with browser.new_page() as page:
        with served("one.db") as address:
            page.goto(f"{address}trials?id=1")
        page.wait_for_selector("#lost")
        with served("one.db", port=urlsplit(address).port):
            page.wait_for_selector("#lost", state="hidden")
            assert not page.is_visible("#other")
        with served("two.db", port=urlsplit(address).port):
            page.wait_for_selector("#other")
            assert "monday" in page.inner_text("main")
            page.reload()
            assert "another run" in page.inner_text("main") and "tuesday" not in page.content()


def test_an_excerpt_leads_to_its_message(browser):
    said = [ChatMessage("user", f"Satz {at}", parent=at - 1 if at else None) for at in range(80)]
    said[60].content = "So ein Ärger"
    with (
        served(write_book("b.db", [trial("t", messages=said)])) as address,
        visiting(browser, address) as page,
    ):
        page.fill("#search", "ärger")
        page.keyboard.press("Enter")
        page.locator(".excerpt mark").click()
        page.wait_for_url("**#m61")
        page.wait_for_function(
            "() => Math.abs(m61.getBoundingClientRect().top - innerHeight / 2) < innerHeight / 2"
        )


def test_names_that_a_form_would_change_still_filter_and_open(browser):
    names = ["a\nb", "c\u202ed"]
    trials = [trial(task, system == "x", system) for task in names for system in "xy"]
    with served(write_book("b.db", trials)) as address, visiting(browser, address) as page:
        for task in names:
            page.goto(f"{address}?task={quote(task)}")
            with page.expect_navigation():
                page.get_by_label("Outcome").select_option("failed")
            assert page.inner_text("#found") == "1 trial"
            page.get_by_role("checkbox").check()
        page.click("#compare")
        page.wait_for_selector(".pair")
        page.go_back()
        page.locator("#list .outcome").click()
        shows(page, "h1", "c\\u202ed")
