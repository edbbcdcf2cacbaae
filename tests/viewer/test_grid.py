import re

import polars as pl

import trialbook
from tests.browsing import MARKUP, chromium, visiting
from tests.viewer.viewing import page_at, served

#: For each task, the passes out of 12 before and after.
PASSES = {"steady": (12, 12), "broken": (12, 0), "dipped": (8, 7), "mended": (2, 9), MARKUP: (1, 1)}


def write(path, **passes_by_system):
    rows = [
        {"system": system, "task": task, "trial": trial + 1, "passed": trial < passes[side]}
        for system, side in passes_by_system.items()
        for task, passes in PASSES.items()
        for trial in range(12)
    ]
    pl.DataFrame(rows).write_csv(path)
    return path


def tasks_in(page):
    return [task[:6] for task in re.findall(r'<tr id="task:(.*?)"', page)]


def test_the_grid_shows_what_broke_and_leads_to_its_trials(tmp_path):
    table = write(tmp_path / "two.csv", old=0, new=1)
    assert [each.task for each in trialbook.compare(table).broke] == ["broken"]
    with served(table) as address, chromium() as browser, visiting(browser, address) as page:
        page.get_by_role("link", name="Grid").click()
        tasks = page.locator(".grid tbody th a:first-child")
        assert tasks.all_inner_texts() == ["broken", "dipped", "steady", MARKUP, "mended"]
        assert page.locator(".grid tbody .square").count() == 120
        assert page.locator(".grid tbody .square.pass").count() == 35 + 29
        assert page.locator(".gain").all_inner_texts() == ["−100.0 broke", "−8.3", "+58.3"]
        assert "2 fell, 1 rose" in page.locator(".grid thead").inner_text()

        with page.expect_navigation():
            page.get_by_label("Order").select_option("hardest")
        assert tasks.all_inner_texts() == [MARKUP, "mended", "broken", "dipped", "steady"]
        with page.expect_navigation():
            page.get_by_label("Outcome").select_option("failed")
        assert tasks.all_inner_texts() == [MARKUP, "mended", "broken", "dipped"]
        assert page.locator(".square.pale").count() == 17

        page.locator(".gain", has_text="broke").click()
        assert re.search(r"id=\w+:old:broken:1&id=\w+:new:broken:1", page.url)
        page.go_back()
        page.locator("[id='task:dipped']").get_by_label("new, trial 8: failed").click()
        assert re.search(r"id=\w+:new:dipped:8", page.url)
        page.wait_for_selector("#to-grid")
        page.keyboard.press("u")
        page.wait_for_url("**/grid?status=failed&baseline=system%3Aold&order=hardest")


def test_two_runs_of_one_system_get_a_column_each(tmp_path):
    with served(write(tmp_path / "monday.csv", ours=0), write(tmp_path / "tuesday.csv", ours=1)) as address:
        page = page_at(address, "/grid")
    assert re.findall(r'scope="col"><b>ours@(\w+)', page) == ["monday", "tuesday"]
    assert tasks_in(page)[0] == "broken"


def test_against_a_run_each_system_is_compared_with_itself(tmp_path):
    runs = write(tmp_path / "monday.csv", a=0, b=1), write(tmp_path / "tuesday.csv", a=0, b=0)
    with served(*runs) as address:
        page = page_at(address, "/grid")
        assert 'class="gain' not in page_at(address, "/grid", baseline="none")
    assert re.findall(r"(\d) fell, (\d) rose", page) == [("0", "0"), ("1", "2")]


def test_many_systems_tasks_and_trials_are_all_within_reach(tmp_path):
    rows = [{"system": f"s{s}", "task": f"t{t}", "passed": s > t} for s in range(14) for t in range(101)]
    pl.DataFrame(rows + [rows[0]] * 59).write_csv(table := tmp_path / "wide.csv")
    with served(table, indexed=False) as address:
        first = page_at(address, "/grid", order="source")
        last = page_at(address, "/grid", order="source", page=2, **{"from": 12})
    assert len(tasks_in(first)) == 100 and ">+10</a>" in first
    assert (tasks_in(last), re.findall(r'scope="col"><b>(\w+)', last)) == (["t100"], ["s12", "s13"])
