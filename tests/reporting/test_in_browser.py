"""The report as its reader meets it."""

import json
from itertools import permutations

import pytest

from tests.browsing import MARKUP, chromium, table_in, visiting
from trialbook.api.report import report


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def percent(figure):
    return f"{100 * figure['value']:.1f}%"


def interval(figure):
    return f"{100 * figure['low']:.1f}–{100 * figure['high']:.1f}"


def column(row, title):
    return next(cell for name, cell in row.items() if name.endswith(title))


SECTIONS = {
    "demo": "leaderboard questions repeats schemes completion domains trials causes failures",
    "openhands-index": "leaderboard questions schemes completion domains trials harnesses cost "
    "causes failures notes",
    "terminal-bench-2-csv": "leaderboard questions repeats schemes completion trials failures notes",
}


@pytest.mark.parametrize(
    "name", ["demo", *(pytest.param(name, marks=pytest.mark.slow) for name in list(SECTIONS)[1:])]
)
def test_the_page_stands_alone_and_its_figures_are_those_of_score(name, browser, cli, here, request):
    data = (
        request.getfixturevalue("demo") if name == "demo" else request.getfixturevalue("shared_data") / name
    )
    assert cli("report", data, "-o", "report.html").code == 0
    scored, every = (cli("score", data, "--json", *flags).json for flags in ([], ["--scheme", "all"]))
    systems = {system["system"]: system for system in scored["systems"]}
    headline = scored["scheme"]["name"]
    with visiting(browser, (here / "report.html").as_uri()) as page:
        sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
        assert sections == ["verdict", *SECTIONS[name].split()]
        check_headline(page, systems, headline)
        check_switcher(page, {system["system"]: system["schemes"] for system in every["systems"]}, headline)
        check_layout(page)
        if name == "demo":
            check_demo(
                page, systems, cli("bridge", data, "--from", headline, "--to", "pass^4", "--json").json
            )


def check_headline(page, systems, headline):
    rows = table_in(page, "#leaderboard")
    assert [row["System"] for row in rows] == list(systems)
    drawn = page.locator("#leaderboard .wide").text_content()
    for row, system in zip(rows, systems.values(), strict=True):
        assert row.get(headline, row.get(f"{headline} own tasks")) == percent(system["score"])
        assert row.get("95% interval", row.get("95% interval own tasks")) == interval(system["score"])
        assert percent(system.get("beside", {}).get("shared_tasks", system["score"])) in drawn
    for row in table_in(page, "#completion"):
        tcr = systems[row["System"]]["metrics"]["tcr"]
        assert column(row, "TCR") == f"{percent(tcr)} {interval(tcr)}"
    assert page.inner_text(".headline").startswith(f"“{rows[0]['System']}” leads")
    embedded = json.loads(page.locator("#score").text_content())["systems"]
    assert [each["metrics"] for each in embedded] == [each["metrics"] for each in systems.values()]


def check_switcher(page, schemes, headline):
    labels = page.locator(".choices label").all_inner_texts()
    assert labels[0] == headline and len(labels) > 1
    for label in labels:
        page.get_by_label(label, exact=True).check()
        panel = page.locator(".panel:visible")
        assert panel.count() == 1
        for row in table_in(page, ".panel:visible"):
            figure = schemes[row["System"]][label.lower()]
            ranked = figure.get("shared_tasks", figure)
            assert (row[label], row["95% interval"]) == (percent(ranked), interval(ranked))
            assert int(row["Rank"].split()[0]) == figure["rank"]
        listed = [item for item in panel.locator("li").all_text_contents() if " leads " in item]
        ranks = {
            name: (each[label.lower()]["rank"], each[headline]["rank"]) for name, each in schemes.items()
        }
        flips = {
            f"{ahead} leads {behind}"
            for (ahead, one), (behind, other) in permutations(ranks.items(), 2)
            if one[0] < other[0] and one[1] > other[1]
        }
        assert {item.partition(" here")[0] for item in listed if item.endswith(f"under {headline}.")} == flips


def check_layout(page):
    paper = "getComputedStyle(document.body).backgroundColor"
    ink = "getComputedStyle(document.querySelector('svg text[style*=\"--ink\"]')).fill"
    light = page.evaluate(paper), page.evaluate(ink)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) != light[0] and page.evaluate(ink) != light[1]
    page.emulate_media(media="print")
    assert (page.evaluate(paper), page.evaluate(ink)) == light
    page.emulate_media(media="screen")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1400, 800, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#leaderboard .narrow").is_visible()


def check_demo(page, systems, bridge):
    for row in table_in(page, "#repeats"):
        metrics = systems[row["System"]]["metrics"]
        for sign, title in {"@": "pass@k (best of k)", "^": "pass^k (all k)"}.items():
            assert row[title] == percent(metrics[f"pass{sign}{row['k']}"])
    page.get_by_label("lifeval", exact=True).check()
    assert page.inner_text(".panel:visible h3").startswith("From lifeval to pass^4")
    bars = page.locator(".panel:visible .waterfall").first.locator("rect:not(.track)")
    edges = bars.evaluate_all("all => all.map(it => it.getBBox()).map(box => [box.x, box.x + box.width])")
    assert [right for _, right in edges[1:]] == pytest.approx(
        [edges[0][1], *(x for x, _ in edges[1:-1])], abs=1
    )
    page.get_by_label("pass^4", exact=True).check()
    steps = {row["System"]: row["all of 4 tries"] for row in table_in(page, ".panel:visible .folded")}
    assert steps == {
        it["system"]: f"{100 * it['steps'][-1]['change']:.1f}".replace("-", "−") for it in bridge["systems"]
    }
    passes = sum(round(each["metrics"]["tcr"]["value"] * each["trials"]) for each in systems.values())
    trials = sum(each["trials"] for each in systems.values())
    assert (page.locator(".tasks i").count(), page.locator(".tasks .pass").count()) == (trials, passes)
    assert page.locator(".trial .verdict .fail").count() and page.locator(".trial .entry").count()


def test_markup_shows_as_text(browser, here):
    system, task, answer = (f"{what} {MARKUP} $x^2$" for what in ("system", "task", "answer"))
    columns = {"domain": task, "model": system, "error": answer}
    rows = [
        {"system": name, "harness": name, "task": f"{task}{at}", "cost_usd": len(name), **columns}
        | {"criteria": [{"id": answer, "met": tried < at, "judge": system}]}
        for name in (system, "模型\x1b[2J\uffff")
        for at in range(3)
        for tried in range(2)
    ]
    written = report(rows, "report.html", title=MARKUP)
    assert "<" not in written.to_html().partition('id="score">')[2].rpartition("</script>")[0]
    with visiting(browser, (here / "report.html").as_uri()) as page:
        assert page.title() == page.inner_text("h1") == MARKUP
        assert page.locator("img").count() == 0 and page.locator("script").count() == 1
        assert not page.locator("b", has_text="{{7*7}}").filter(has_not_text="<b>").count()
        assert {row["System"] for row in table_in(page, "#leaderboard")} == {system, "模型\\x1b[2J\uffff"}
        assert "system </script>" in (drawn := page.locator("#leaderboard .wide").text_content())
        assert "$x^2$" in drawn
        assert page.locator(".tasks span").first.get_attribute("title") == f"{task}2: 2 of 2"
        assert page.locator(".trial-error pre").first.text_content() == answer
        assert json.loads(page.locator("#score").text_content())["systems"][0]["model"] == system
