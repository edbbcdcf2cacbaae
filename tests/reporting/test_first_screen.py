"""The report's verdict, switcher and charts tell one story, on data that makes it hard to."""

import re
from contextlib import contextmanager

import pytest

import trialbook
from tests.browsing import chromium, table_in, visiting
from tests.reporting.test_report import rows, words
from trialbook.analysis.schemes import PUBLISHED, named
from trialbook.reporting.sections.plain_words import in_plain_words


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with chromium() as browser:

        @contextmanager
        def open_report(data, **options):
            path = tmp_path_factory.mktemp("report") / "report.html"
            trialbook.report(data, path, **options)
            with visiting(browser, path.as_uri(), viewport={"width": 1280, "height": 800}) as page:
                yield page

        yield open_report


def number(text):
    return float(text.removesuffix("%"))


def blue_dots(page):
    dots = page.locator('#leaderboard .wide path[style*="fill: var(--blue)"][transform]')
    return dots.count()


#: "partial" has the highest score on its own tasks, and the lowest on those that all share.
UNEVEN = rows(first="11110000000000--", second="11100001--------", partial="1000----11111111") * 2


def check_switcher(page):
    for label in page.locator(".choices label").all_inner_texts():
        page.get_by_label(label, exact=True).check()
        shown = [
            (int(row["Rank"].split()[0]), number(row[label])) for row in table_in(page, ".panel:visible")
        ]
        assert shown == sorted(shown, key=lambda each: (-each[1], each[0])), label


def test_the_switcher_shows_the_figure_that_the_ranks_go_by(opened):
    data = [row | {"reward": 1.0 if row["passed"] else 0.25} for row in UNEVEN]
    with opened(data) as page:
        table = table_in(page, ".panel:visible")
        assert [(row["Rank"], row["pass@1"], row["Tasks"], row["On its own tasks"]) for row in table] == [
            ("1", "100.0%", "4", "28.6% 14 tasks"),
            ("2", "75.0%", "4", "50.0% 8 tasks"),
            ("3", "25.0%", "4", "75.0% 12 tasks"),
        ]
        check_switcher(page)
        assert page.inner_text(".headline").startswith("“first” leads")
        assert "only 4 of the 16 tasks" in page.inner_text(".alert") and "“second” has" in page.inner_text(
            ".alert"
        )


def test_so_does_the_terminal_and_its_json_has_both():
    scored = trialbook.score(UNEVEN, scheme="all")
    (line,) = (line for line in scored.to_text().splitlines() if line.startswith("pass@1"))
    assert re.findall(r"([\d.]+)% .*?#(\d)", line) == [("100.0", "1"), ("75.0", "2"), ("25.0", "3")]
    last = scored.to_dict()["systems"][-1]["schemes"]["pass@1"]
    assert (last["value"], last["shared_tasks"]["value"], last["rank"]) == (0.75, 0.25, 3)


def test_the_only_system_with_a_figure_has_no_rank():
    data = rows(once="1100") + rows(twice="1000") * 2
    (line,) = (
        it
        for it in trialbook.score(data, scheme="all", k=2).to_text().splitlines()
        if it.startswith("pass^2")
    )
    assert "25.0%" in line and "#" not in line


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openhands-index", "harbor", "matrices/tau2.csv"])
def test_ranks_follow_their_figures_on_real_data(opened, shared_data, name):
    with opened(shared_data / name) as page:
        if page.locator(".switcher").count():
            check_switcher(page)
        assert blue_dots(page) == sum(
            row["Plausible ranks"].split("–")[0] == "1" for row in table_in(page, "#leaderboard")
        )


def test_the_headline_and_the_chart_count_the_same_contenders(opened):
    # "steady" beats "shadow" task by task. The leader, which passes other tasks, beats neither.
    data = rows(
        top="1" * 31 + "0" * 29,
        close="0" + "1" * 30 + "0" * 29,
        steady="0" * 31 + "1" * 29,
        shadow="0" * 41 + "1" * 19,
    )
    board = trialbook.compare(data).to_dict()
    assert "shadow" not in {
        each["behind"] for each in board["pairs"] if each["ahead"] == "top" and each["decided"]
    }
    with opened(data) as page:
        assert page.inner_text(".headline").endswith("3 systems could be the best.")
        assert blue_dots(page) == 3 and "could be the best (3)" in page.inner_text("#leaderboard .legend")


def test_a_tie_says_how_many_more_could_be_the_best():
    assert (
        "tie at 50.0% (pass@1). 3 systems could be the best."
        in trialbook.report(rows(a="1100", b="0011", c="1000")).to_markdown()
    )


def test_the_first_screen_explains_itself_and_links_to_its_findings(opened):
    rewards = {"sure": [1] * 18 + [0.5] * 2, "nearly": [0.9] * 19 + [1], "poor": [0] * 20}
    data = [{"system": s, "task": f"t{at}", "reward": r} for s in rewards for at, r in enumerate(rewards[s])]
    with opened(data, scheme="lifeval") as page:
        said = page.inner_text("#verdict")
        assert "How lifeval counts: A try earns credit for each part of the task that it gets right." in said
        assert (
            "The runner-up is “nearly”, with 90.5%. It gets a task wholly right in 5.0% of its tries." in said
        )
        assert page.locator("#verdict").evaluate("it => it.getBoundingClientRect().bottom") < 800
        links = page.locator("#verdict a").all()
        assert len(links) == page.locator(".finding").count() > 2
        for link in links:
            link.click()
            found = page.locator(".finding:target")
            assert found.inner_text().startswith(link.inner_text()) and 0 <= found.bounding_box()["y"] < 800


def test_the_runner_ups_pass_rate_is_on_the_shared_tasks():
    data = [row | {"reward": 1.0 if row["passed"] else 0.5} for row in UNEVEN]
    said = trialbook.report(data, scheme="reward").to_markdown()
    assert "The runner-up is “second”, with 87.5%. It gets a task wholly right in 75.0% of its tries." in said


@pytest.mark.parametrize(
    ("scheme", "rule"),
    [
        ("pass^2", "only if all 2 tries succeed"),
        ("pass@2", "at least one of 2 tries"),
        ("worst", "Only the worst try"),
        ("gated", "up to 60% more only if it breaks no strict rule"),
        ("gated-reward", "none if it breaks a strict rule"),
        ("gdpx", "It differs in finance and law: A try earns credit"),
    ],
)
def test_each_choice_of_a_scheme_has_plain_words(scheme, rule):
    said = in_plain_words(named(scheme))
    assert rule in said and ("no official score" in said) == (scheme in PUBLISHED)


def test_the_cost_chart_marks_the_system_that_choose_names(opened):
    prices = {"best": 4.0, "thrifty": 1.0, "poor": 0.1}
    data = rows(best="1" * 180 + "0" * 20, thrifty="1" * 179 + "0" * 21, poor="10" * 100)
    data = [row | {"cost_usd": prices[row["system"]]} for row in data]
    with opened(data) as page:
        assert "best is “thrifty”" in page.inner_text("#cost")
        assert "recommended: thrifty" in page.inner_text("#cost .legend")
        assert [row["System"] for row in table_in(page, "#cost")] == [
            "#1 best",
            "#2 thrifty recommended",
            "#3 poor",
        ]
        for width, layout in ((1280, "wide"), (390, "narrow")):
            page.set_viewport_size({"width": width, "height": 800})
            ring, dots = (
                page.locator(f'#cost .{layout} path[transform][style*="{paint}"]').evaluate_all(
                    "all => all.map(it => it.getAttribute('transform'))"
                )
                for paint in ("stroke: var(--orange)", "fill: var(--blue)")
            )
            assert ring == [dots[1]]


def test_without_a_ranking_no_system_is_featured(opened):
    data = [row | {"cost_usd": 1.0} for row in rows(alpha="1000----", beta="----1111", gamma="--11--11")]
    with opened(data) as page:
        assert page.locator(".card strong").all_inner_texts()[:-1] == ["No ranking"]
        assert all(name in page.inner_text(".card") for name in ("alpha", "beta", "gamma"))
        assert blue_dots(page) == 0 and "Rank" not in table_in(page, "#leaderboard")[0]
        assert not re.search("leads|runner-up|recommended|could be the best", page.inner_text("main"))
    assert "How sure" not in trialbook.report(data).to_markdown()


@pytest.mark.parametrize(
    ("others", "start"), [({"b": "1100"}, "“b” scores 50.0%"), ({"b": "1100", "c": "1000"}, "“b” leads")]
)
def test_a_system_without_a_score_is_named_as_unranked(others, start):
    page = trialbook.report(rows(a="1111") + rows(**others) * 2, scheme="pass^2").to_html()
    said = words(page, "verdict")
    assert said.startswith(start) and "Not ranked, for lack of a score: “a”." in said
    assert said.count("“a”") == 1
