"""`view`, as a process of its own."""

import http.client
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from threading import Event
from urllib.parse import urlencode, urlsplit

import pytest

import trialbook
from tests.browsing import MARKUP, chromium, table_in, visiting
from tests.runs import wait_until
from trialbook.book.reading import read_finished

CRITERIA = [{"id": "says-ok", "contains": "ok"}, {"id": "rude", "contains": "idiot", "weight": -1}]


def good(prompt):
    return "ok"


def wild(prompt, trial):
    trial.step("look up", input={"city": 'Köln "Süd"'} if prompt == "job 3" else "100% sure")
    if prompt == "job 0":
        raise RuntimeError("out of cheese")
    return {"job 1": MARKUP, "job 2": "ok, idiot"}.get(prompt, "ok")


def run(book, tasks, **agents):
    listed = [{"id": f"t{at}", "prompt": f"job {at}", "criteria": CRITERIA} for at in range(tasks)]
    systems = [{"name": name, "agent": {"python": agent}} for name, agent in agents.items()]
    return trialbook.run({"name": "desk", "systems": systems, "tasks": listed, "concurrency": 1}, book=book)


@contextmanager
def viewing(path):
    command = [sys.executable, "-m", "trialbook", "view", path]
    # Tests that run as a shell's background job would otherwise pass on an ignored SIGINT.
    heed_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, preexec_fn=heed_interrupt, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=30)[1]
    assert process.returncode == 0 and "Traceback" not in said


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    run(folder / "z-older.db", 1, good=good)
    return run(folder / "newer.db", 60, good=good, wild=wild).book


@pytest.fixture(scope="module")
def address(book):
    with viewing(book.parent) as found:
        yield found


def fetch(address, path="/", method="GET", **headers):
    with closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def listed(address, **query):
    status, page = fetch(address, f"/?{urlencode(query)}")
    assert status == 200
    return [f"{system} {task}" for task, system in re.findall(r'id=\d+">(.*?)</a></td><td>(.*?)<', page)]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"task": "t2"}, ["good t2", "wild t2"]),
        ({"status": "failed"}, ["wild t0", "wild t1", "wild t2"]),
        ({"status": "agent_error"}, ["wild t0"]),
        ({"status": "passed", "task": "t1"}, ["good t1"]),
        ({"criterion": "rude"}, ["wild t2"]),
        ({"criterion": "says-ok", "status": "ok"}, ["wild t1"]),
        ({"search": "CHEESE"}, ["wild t0"]),
        ({"search": "job 59", "system": "good"}, ["good t59"]),
        ({"search": 'Köln "Süd"'}, ["wild t3"]),
        ({"search": "1%sure"}, []),
        ({"system": "x' OR '1'='1"}, []),
    ],
)
def test_filters_and_search(address, query, found):
    assert listed(address, **query) == found


def test_pages_hold_every_trial_once_and_passes_agree_with_score(address, book):
    assert len({*listed(address), *listed(address, page=2)}) == 120 and len(listed(address, page=9)) == 20
    for system in trialbook.score(book).systems:
        passes = round(system.metrics["tcr"].value * system.trials)
        assert len(listed(address, system=system.system, status="passed")) == passes


def test_it_only_reads_and_answers_only_under_its_own_name(address, book):
    before = book.read_bytes()
    assert address.startswith("http://127.0.0.1:")
    for host in ("evil.test", "127.0.0.1.evil.test", "localhost:80@evil.test", ""):
        status, text = fetch(address, Host=host)
        assert status == 403 and "desk" not in text
    assert fetch(address, Host="localhost:9000")[0] == 200
    assert {fetch(address, method=method)[0] for method in ("POST", "PUT", "DELETE")} == {405}
    wrong = ["/newer.db", "/trials", "/trials?id=9999", "/trials?id=x", f"/?page={'9' * 30}"]
    assert {fetch(address, path)[0] for path in wrong} == {404}
    assert book.read_bytes() == before


def test_what_cannot_be_served_gets_one_message(cli, here, address, book):
    (here / "trials.csv").write_text("task,passed\na,1\n")
    refusals = {
        ("trials.csv",): "is not a book",
        (".",): "holds no book",
        (): "runs: there is no such book",
        (book, "--port", urlsplit(address).port): "Give another --port",
    }
    for arguments, message in refusals.items():
        ran = cli("view", *arguments)
        assert ran.code == 2 and message in ran.err


def test_two_trials_side_by_side_and_a_run_that_goes_on(address, here):
    go_on = Event()

    def slow(prompt):
        return "ok" if prompt == "job 0" or go_on.wait(120) else "late"

    with ThreadPoolExecutor() as pool, chromium() as browser:
        with visiting(browser, address) as page:
            page.get_by_label("Task", exact=True).fill("t1")
            page.get_by_role("button", name="Filter").click()
            page.wait_for_url("**task=t1**")
            assert [row["Outcome"] for row in table_in(page, "main")] == ["passed", "failed"]
            for box in page.get_by_role("checkbox").all():
                box.check()
            page.get_by_role("button", name="Read two side by side").click()
            page.wait_for_url("**/trials?**")
            left, right = page.locator("article").all()
            assert left.bounding_box()["y"] == right.bounding_box()["y"]
            assert MARKUP in right.inner_text() and page.locator("img").count() == 0

        running = pool.submit(run, here / "live.db", 3, slow=slow)
        try:
            wait_until(lambda: (here / "live.db-wal").exists() and _finished(here / "live.db") == 1)
            with viewing(here / "live.db") as live, visiting(browser, live) as page:
                assert "1 of 3 trials finished" in page.inner_text(".meta")
                go_on.set()
                running.result()
                page.get_by_text("Show 2 more").click()
                page.get_by_text("3 of 3 trials finished").wait_for()
        finally:
            go_on.set()


def _finished(book):
    try:
        return len(read_finished(book))
    except trialbook.TrialbookError:
        return 0
