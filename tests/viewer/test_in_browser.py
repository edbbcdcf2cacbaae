"""The viewer in Chromium: getting about, a live run, and other tools' real logs."""

import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import trialbook
from tests.browsing import MARKUP, chromium, visiting
from tests.runs import wait_until, write
from tests.viewer.books import new_book, trial, write_book
from tests.viewer.test_sources import assert_counts_are_those_of_diagnose
from tests.viewer.viewing import served
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Verdict

pytestmark = pytest.mark.usefixtures("here")

DATA = Path(__file__).parents[3] / "shared" / "data"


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("demo", "REFUND card"),
        ("tau-bench", '"not enough seats"'),
        ("inspect/browser-agent.json", "WEB_BROWSER"),
        ("harbor", "traceback"),
    ],
)
def test_the_main_path_on_real_trials(browser, source, words):
    if source == "demo":
        subprocess.run([sys.executable, "-m", "trialbook", "demo"], check=True, capture_output=True)
    if not (path := Path("runs") if source == "demo" else DATA / source).exists():
        pytest.skip(f"{path} is absent")
    systems = trialbook.score(path).systems
    with served(path) as address, visiting(browser, address, viewport={"width": 390, "height": 800}) as page:
        assert page.inner_text("#found").startswith(f"{sum(each.trials for each in systems):,} trial")
        assert set(page.locator("#systems b").all_inner_texts()) == {each.system for each in systems}
        assert_counts_are_those_of_diagnose(address, path)
        page.fill("#search", words)
        page.keyboard.press("Enter")
        page.wait_for_selector(".excerpt mark")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.locator(".excerpt a").first.click()
        shows(page, "#position", "1 of ")
        page.get_by_role("link", name="Causes").click()
        page.wait_for_selector("#why")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
