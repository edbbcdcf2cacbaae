import random
import shlex

import polars as pl
import pytest

import trialbook
from trialbook import TrialbookError, diagnose


def rows(system, outcomes, **columns):
    """`outcomes` has each task's trials: None for a pass, and otherwise the error."""
    return [
        {"system": system, "task": task, "trial": number, "passed": error is None, "error": error}
        | {name: values[task] for name, values in columns.items()}
        for task, errors in outcomes.items()
        for number, error in enumerate(errors, 1)
    ]


def sizes(found, at=0):
    return {cause.label: cause.trials for cause in found.systems[at].causes}


def shop(prompt, trial):
    kind, number = prompt.split()
    match kind:
        case "key":
            raise KeyError(f"no customer C-{number}{trial.number}")
        case "busy" | "broken":
            raise RuntimeError(f"HTTP {429 if kind == 'busy' else 500} from /orders/{number}")
        case "down":
            raise trialbook.InfraError(f"db-{number}.internal:5432 is down")
    return {"wrong": f"{number}1", "vague": "Perhaps.", "right": number}[kind]


PLANTED = {"key": 7, "busy": 6, "broken": 5, "wrong": 4, "vague": 3, "down": 2, "right": 3}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tasks = [
        {"id": f"{kind}-{at}", "prompt": f"{kind} {at + 1}", "criteria": [{"id": "sum", "number": at + 1}]}
        for kind, count in PLANTED.items()
        for at in range(count)
    ]
    suite = {"systems": [{"name": "our shop", "agent": {"python": shop}}], "tasks": tasks, "trials": 2}
    return trialbook.run(suite, book=tmp_path_factory.mktemp("diagnose") / "shop.db")


def test_planted_causes_come_out_at_their_sizes(run):
    (system,) = diagnose(run.book).to_dict()["systems"]
    assert (system["trials"], system["failed"]) == (60, 54)
    assert [(cause["label"], cause["trials"]) for cause in system["causes"]] == [
        ("KeyError: no customer …", 14),
        ("RuntimeError: HTTP 429 from …", 12),
        ("RuntimeError: HTTP 500 from …", 10),
        ("Missed sum (a wrong answer)", 8),
        ("Missed sum (no answer found)", 6),
        ("Infrastructure error: InfraError: … is down", 4),
    ]
    first = system["causes"][0]
    assert (first["share"], first["could_win"]) == pytest.approx((14 / 54, 14 / 60))
    assert first["examples"] == [{"task": f"key-{at}", "trial": 1} for at in range(3)]


def test_a_run_its_book_and_its_table_agree(run):
    assert sizes(diagnose(run)) == sizes(diagnose(run.book)) == sizes(diagnose(trialbook.load(run)))
    assert diagnose(run).to_frame()["trials"].sum() == 54
    assert diagnose(run, errors="exclude").systems[0].failed == 50


def test_the_command_that_the_page_prints_opens_an_example(run, cli):
    page = cli("diagnose", str(run.book), "--top", "2").out
    assert "4 other causes" in page
    (command,) = (line for line in page.splitlines() if line.strip().startswith("trialbook show"))
    assert "no customer C-11" in cli(*shlex.split(command)[1:]).out


def test_a_table_gets_its_causes_and_a_note():
    found = diagnose(pl.DataFrame(rows("s", {"a": [None, "no row 4"], "b": ["no row 5", ""]})))
    assert sizes(found) == {"no row …": 2, "Failed, with no reason recorded": 1}
    assert "no-transcripts" in [notice.code for notice in found.warnings]


OUTCOMES = {"a": ["x", "x", None], "b": ["x", "y", None], "c": ["y", "y", "y"], "d": [None, "y"]}


@pytest.mark.parametrize(
    "counting",
    [
        {},
        {"weighting": "weight"},
        {"weighting": "domain"},
        {"weighting": "trial"},
        {"scheme": "pass^2"},
        {"scheme": "pass^3"},
        {"scheme": "pass@2"},
    ],
)
def test_the_points_are_what_the_score_gains_once_the_cause_is_gone(counting):
    columns = {"weight": {"a": 5, "b": 1, "c": 2, "d": 1}, "domain": dict(zip("abcd", "pppq", strict=True))}
    before = rows("s", OUTCOMES, **columns)
    causes = diagnose(before, **counting).systems[0].causes
    assert len(causes) == 2
    for cause in causes:
        after = [row | {"passed": True} if row["error"] == cause.label else row for row in before]
        low, high = (trialbook.score(each, **counting)["s"].score.value for each in (before, after))
        assert cause.could_win == pytest.approx(high - low)


def test_partial_credit_is_not_won_twice():
    trials = [{"task": "a", "reward": 0.75}, {"task": "b", "reward": 1.0}]
    assert diagnose(trials, scheme="reward").systems[0].causes[0].could_win == 0.125


def failing(system, counts, tasks=60):
    errors = [error for error, count in counts.items() for _ in range(count)]
    return rows(system, {f"t{at}": [errors[at] if at < len(errors) else None] for at in range(tasks)})


def test_two_runs_show_what_grew_and_what_is_new():
    old = {"gone": 12, "shrank": 14, "steady": 3, "grew": 2}
    new = {"fresh": 12, "grew": 12, "shrank": 2, "steady": 3, "grew ": 2, "rare": 1}
    both = [*failing("old", old), *failing("new", new), *rows("new", {"only-here": ["steady"]})]
    (changes,) = diagnose(both).to_dict()["changes"]
    assert (changes["baseline"], changes["candidate"], changes["tasks"]) == ("old", "new", 60)
    by_label = {each["label"]: each for each in changes["causes"]}
    assert {label: each["verdict"] for label, each in by_label.items()} == {
        "fresh": "new",
        "grew": "grew",
        "rare": "unclear",
        "steady": "unclear",
        "shrank": "shrank",
        "gone": "gone",
    }
    assert by_label["steady"]["baseline"] == by_label["steady"]["candidate"] == 0.05
    assert diagnose(both, baseline="new").changes[0].candidate == "old"


def test_chance_is_seldom_called_a_change():
    dice, causes = random.Random(0), [None] * 6 + list("uvwxyz")

    def drawn(system):
        return rows(system, {f"t{at}": dice.choices(causes, k=2) for at in range(30)})

    runs = [diagnose(drawn("a") + drawn("b")).changes[0] for _ in range(20)]
    assert sum(any(cause.verdict != "unclear" for cause in each.causes) for each in runs) <= 2


def test_runs_of_one_system_are_paired_and_a_baseline_may_be_a_file(here):
    for name in ("mon", "tue"):
        pl.DataFrame(failing("a", {name: 9}) + failing("b", {"same": 9})).write_csv(f"{name}.csv")
    found = diagnose("tue.csv", baseline="mon.csv")
    assert [(each.baseline, each.candidate) for each in found.changes] == [
        ("a@mon", "a@tue"),
        ("b@mon", "b@tue"),
    ]
    assert [each.verdict for each in found.changes[0].causes] == ["new", "gone"]


@pytest.mark.parametrize(
    ("keywords", "error"),
    [({"top": 0}, "--top"), ({"baseline": "z"}, "no system 'z'"), ({"scheme": "spread"}, "'spread'")],
)
def test_bad_arguments_are_named(keywords, error):
    with pytest.raises(TrialbookError, match=error):
        diagnose(rows("a", OUTCOMES) + rows("b", OUTCOMES), **keywords)


def test_many_systems_get_a_line_each():
    page = diagnose([row for name in "abcde" for row in failing(name, {f"{name} broke": 3}, 4)]).to_text()
    assert [line.split() for line in page.splitlines() if "c broke" in line] == [
        ["c", "3", "of", "4", "c", "broke", "3"]
    ]


def test_systems_with_nothing_but_outcomes_get_no_line():
    plain = [row for name in "abcdef" for row in failing(f"system-{name}", {"": 3}, 4)]
    page = diagnose(plain).to_text().partition("Suspect tasks")[0]
    assert "18 of the 24 trials of 6 systems failed. No error" in page
    assert "system-" not in page
    page = diagnose(plain + failing("other", {"it broke": 1}, 4)).to_text().partition("Suspect tasks")[0]
    assert "it broke" in page
    assert "These are 1 of 7 systems." in page


def test_traces_without_outcomes_are_not_said_to_lack_transcripts(shared_data):
    found = diagnose(shared_data / "jaeger")
    assert "no-transcripts" not in [notice.code for notice in found.warnings]
    assert "no trial has an outcome" in found.to_text()


def test_a_small_rise_is_shown_as_unsure():
    page = diagnose(failing("old", {"slow": 2}) + failing("new", {"slow": 4, "odd": 1})).to_text()
    assert "grew, but may be chance" in page
    assert "new, but may be chance" in page


def test_the_report_names_the_causes_and_its_summary_quotes_no_reason(run):
    made = trialbook.report(run)
    section = made.to_html().partition('<section id="causes">')[2].partition("</section>")[0]
    assert "KeyError: no customer …" in section
    assert "+23.3" in section
    assert "Missed sum" not in made.to_markdown()


def test_a_large_report_says_that_its_causes_are_a_sample(monkeypatch):
    monkeypatch.setattr("trialbook.api.report_diagnosis.MOST_ROWS", 10)
    page = trialbook.report(failing("s", {"it <broke>": 60})).to_html()
    section = page.partition('<section id="causes">')[2].partition("</section>")[0]
    assert "a random sample of 10 trials" in section
    assert "it &lt;broke&gt;" in section
    assert "Points" not in section


def test_a_published_miss_is_a_wrong_answer(shared_data):
    assert sizes(diagnose(shared_data / "lm-eval")) == {"Missed target (a wrong answer)": 2}
