"""`audit` on books, on other tools' logs and on claims."""

import pytest

import trialbook
from tests.analysis.tables import codes, table, tries
from tests.conftest import ROOT
from tests.grading.judges.judged import fair, judge_at, suite_of
from tests.runs import serving, write
from trialbook.api.audit import audit
from trialbook.api.label import Labelling
from trialbook.grading.judges.samples import draw
from trialbook.records.errors import TrialbookError
from trialbook.records.table import Source

pytestmark = pytest.mark.usefixtures("here")

ROWS = [{"task": "t", "passed": True}]


def findings(result):
    return {finding.code for finding in result.findings}


def answer(result, id):
    return next(question.answer for question in result.questions if question.id == id)


def test_the_demo(cli):
    assert cli("demo").code == 0
    printed = cli("audit", "runs", "--json").json
    assert [each["id"] for each in printed["questions"]] == [
        "success",
        "runs",
        "weighting",
        "interests",
        "setup",
    ]
    assert "Built by: trialbook. Judged by: code." in printed["questions"][3]["answer"]
    assert {"partial-credit-gap", "gate-failures", "flaky-tasks"} <= {
        each["code"] for each in printed["findings"]
    }
    scored = cli("score", "runs", "--json").json["systems"]
    assert [each["score"] for each in printed["systems"]] == [each["score"] for each in scored]
    assert printed["warnings"] == []


@pytest.mark.parametrize("panel", [["gpt-4o"], ["gemini-3", "gpt-4o", "qwen3"]])
def test_a_books_judges_are_unchecked_until_a_person_labels(panel):
    with serving(fair) as server:
        judges = [judge_at(server, model, name=f"j{at}") for at, model in enumerate(panel)]
        suite = suite_of(judges, about={"tasks_public": False})
        suite["systems"][0]["model"] = "gpt-5"
        book = trialbook.run(suite).book
    assert {"self-judging", "judge-unchecked", "private-tasks"} <= findings(audit(book))
    assert audit(book).examination.answers[3].judges == tuple(panel)
    size, _ = draw(book, 2, 0)
    assert "judge-unchecked" in findings(audit(book))
    labelling = Labelling.of(book, None, False)
    for item in labelling.items(size):
        labelling.save(item.asks[0], True, "")
    assert "judge-unchecked" not in findings(audit(trialbook.load(book)))


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("tau-bench", "passes-for-nothing flaky-tasks too-few-tasks"),
        ("terminal-bench-2-csv", "unequal-trials flaky-tasks rank-flips"),
        (
            "openhands-index",
            "errors suspect-tasks single-run domain-imbalance different-task-sets rank-flips harness-differs",
        ),
    ],
)
def test_published_logs(shared_data, folder, expected):
    assert findings(audit(shared_data / folder)) == {*expected.split(), "effort-unstated", "cost-unknown"}


def test_what_nobody_stated_is_answered_so():
    assert answer(audit(ROWS), "interests").count("not stated") == 4


def test_ungraded_trials_get_answers_too():
    result = audit(table([{"task": "t", "seconds": 1.0}]))
    assert len(result.questions) == 5
    assert "no-outcomes" in codes(result)


def test_an_about_file_comes_before_the_suites():
    source = Source("x.db", "book", about={"built_by": "Us", "tasks_public": False, "seed": 3})
    result = audit(table(tries("1"), [source]), about=write("about.yaml", "about:\n  tasks_public: yes\n"))
    assert "Built by: Us." in answer(result, "interests")
    assert "private-tasks" not in findings(result)
    assert codes(result) == []


def test_one_books_word_does_not_vouch_for_another():
    sources = [Source("x.db", "book", about={"tasks_public": True}), Source("y.csv", "table")]
    assert "Tasks public: not stated" in answer(audit(table(tries("1"), sources)), "interests")


@pytest.mark.parametrize(
    ("key", "meant"), [("build_by", "built_by"), ("public_tasks", "tasks_public"), ("Judged-By", "judged_by")]
)
def test_a_misspelt_key_in_a_book_is_a_notice(key, meant):
    (notice,) = audit(table(tries("1"), [Source("x.db", "book", about={key: "x"})])).warnings
    assert f"Did you mean '{meant}'?" in notice.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "built_by: Us\ntask_public: true",
            "about.yaml:2: There is no key 'task_public'. Did you mean 'tasks_public'?",
        ),
        ("tasks_public: partly", "about.yaml:1: The value of 'tasks_public' cannot be read."),
        ("- built_by", "about.yaml:1: this must hold keys and values"),
        ("built_by: [", "not valid YAML"),
    ],
)
def test_a_bad_about_file(cli, text, message):
    ran = cli("audit", write("t.csv", "task,passed\nt,1\n"), "--about", write("about.yaml", text))
    assert ran.code == 2
    assert message in ran.err


def test_a_scheme_must_measure_success():
    with pytest.raises(TrialbookError, match="does not measure success"):
        audit(table(tries("1", cost_usd=1.0)), scheme="cost_per_task")


def test_names_stay_text(cli):
    name = "[red]<b>x</b>\x1b[2J"
    result = audit([{"system": name, "task": "t", "passed": True}], about={"built_by": name})
    assert "[red]<b>x</b>\\x1b[2J" in repr(result)
    assert "<b>" not in result.to_markdown() + result._repr_html_()


def claims(*texts):
    return audit([write(f"c{at}.yaml", text) for at, text in enumerate(texts)])


def test_a_claim_has_the_interval_that_its_trials_would_have():
    (claim,) = claims("{score: 0.42, tasks: 50}").claims
    scored = trialbook.score(table(tries(*"1" * 21, *"0" * 29))).systems[0].score
    assert (claim.figure.low, claim.figure.high) == pytest.approx((scored.low, scored.high))


def test_a_bare_figure_has_no_interval_and_every_question_open(cli):
    (claim,) = cli("audit", write("c.yaml", "score: 48.3%"), "--json").json["claims"]
    assert claim["score"] == {"value": 0.483}
    assert {"tasks", "trials", "scheme", "built_by"} <= {each["key"] for each in claim["open_questions"]}


def test_the_same_figure_on_85_tasks_and_on_56_cannot_be_compared(cli):
    printed = cli("audit", ROOT / "examples/claims/two-posts.yaml", "--json").json
    (pair,) = printed["pairs"]
    assert (pair["comparable"], pair["differ"]) == ("no", ["tasks"])
    assert "difference" not in pair
    assert {"different-task-sets", "self-judging", "vendor-built"} <= {
        each["code"] for each in printed["findings"]
    }
    assert [each["key"] for each in printed["claims"][0]["open_questions"]] == ["judge_checked", "tasks_from"]


@pytest.mark.parametrize(
    ("other", "comparable", "decided"),
    [
        ("score: 45%, benchmark: b, scheme: pass@1, trials: 5", "yes", False),
        ("score: 20%, benchmark: B, scheme: pass^1", "yes", True),
        ("score: 20%, benchmark: C, scheme: pass@1", "no", False),
        ("score: 20%, benchmark: B, scheme: pass@3", "no", False),
        ("score: 20%, benchmark: B, scheme: pass@1, split: public", "unknown", False),
        ("score: 20%, benchmark: B", "unknown", False),
    ],
)
def test_whether_two_claims_can_be_compared(other, comparable, decided):
    (pair,) = claims("{score: 50%, tasks: 85, benchmark: B, scheme: pass@1}", f"{{tasks: 85, {other}}}").pairs
    assert (pair.comparable, pair.decided) == (comparable, decided)


def test_the_best_of_more_tries_is_another_figure():
    (pair,) = claims(
        *(f"{{score: 50%, tasks: 85, benchmark: B, scheme: best, trials: {n}}}" for n in (3, 8))
    ).pairs
    assert pair.differ == ("trials",)


@pytest.mark.parametrize(
    ("known", "code"),
    [("trials: 1", "single-run"), ("scheme: pass@5", "best-of-headline"), ("scheme: gdpx", "mixed-scales")],
)
def test_a_claims_findings(known, code):
    plain = findings(claims("{score: 50%, trials: 5}"))
    assert findings(claims(f"{{score: 50%, {known}}}")) - plain == {code}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: 85", "c0.yaml:1: a claim needs its figure"),
        (
            "tasks: 85\nscore: 48.3",
            "c0.yaml:2: The value of 'score' cannot be read. Write it as in `score: 48.3%`",
        ),
        ("claims:\n  - score: 1%\n    taks: 5", "c0.yaml:3: A claim has no key 'taks'. Did you mean 'tasks'"),
        ("score: 1%\ntasks: 0", "c0.yaml:2: The value of 'tasks'"),
        ("score: 1%\nscheme: pas@1", "c0.yaml:2: There is no scheme"),
        ("score: 1%\nscheme: pass^5\ntrials: 3", "takes 5 trials"),
        ("claims: []", "is a list"),
        ("systems: []\ntasks: []", "is a suite, not a claim"),
    ],
)
def test_a_bad_claim(text, message):
    with pytest.raises(TrialbookError) as raised:
        claims(text)
    assert message in str(raised.value)


def test_claims_take_neither_trials_nor_their_flags(cli):
    claim = write("c.yaml", "score: 1%")
    assert "--about FILE" in cli("audit", claim, write("t.csv", "task,passed\nt,1\n")).err
    assert "--scheme applies to trials" in cli("audit", claim, "--scheme", "reward").err
