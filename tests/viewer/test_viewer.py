"""`view`, as a process of its own."""

from urllib.parse import urlsplit

import pytest

import trialbook
from tests.browsing import MARKUP
from tests.viewer.viewing import fetch, listed, viewing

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


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    run(folder / "z-older.db", 1, good=good)
    return run(folder / "newer.db", 60, good=good, wild=wild).book


@pytest.fixture(scope="module")
def address(book):
    with viewing(book.parent) as found:
        yield found


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"task": "t2"}, ["good@newer t2", "wild t2"]),
        ({"status": "failed"}, ["wild t0", "wild t1", "wild t2"]),
        ({"status": "agent_error"}, ["wild t0"]),
        ({"status": "passed", "task": "t1"}, ["good@newer t1"]),
        ({"criterion": "rude"}, ["wild t2"]),
        ({"criterion": "says-ok", "status": "ok"}, ["wild t1"]),
        ({"search": "CHEESE"}, ["wild t0"]),
        ({"search": "job 59", "system": "good"}, ["good@newer t59"]),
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
        ("trials.csv", "--where", "task=b"): "matches nothing",
        ("none.csv",): "no such file",
        (): "runs: there is no such book",
        (book, "--port", urlsplit(address).port): "Give another --port",
    }
    for arguments, message in refusals.items():
        ran = cli("view", *arguments)
        assert ran.code == 2 and message in ran.err
