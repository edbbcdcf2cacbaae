"""Every finding, on trials where it fires and on nearly the same trials where it does not."""

import json
import re

import pytest

from tests.analysis.tables import criterion, table, tries
from trialbook.analysis.audit.findings import Finding
from trialbook.api.audit import audit
from trialbook.records.table import Source
from trialbook.reporting.sections.audit import worded
from trialbook.reporting.translation import using_language


def rewards(*tasks, **columns):
    return [
        {"task": f"t{at:03}", "reward": reward, **columns} for at, task in enumerate(tasks) for reward in task
    ]


def passing(passes, tasks, **columns):
    return tries(*"1" * passes, *"0" * (tasks - passes), **columns)


def graded(*criteria, **columns):
    return [{"task": "t", "criteria": list(criteria), **columns}]


def judged(judge, **columns):
    return graded(criterion("polite", True) | {"judge": judge}, **columns)


def split(public, hidden):
    return tries(*public, *hidden, split=["public"] * len(public) + ["hidden"] * len(hidden))


def with_status(status):
    return [*tries("1", "1", "0"), {"task": "x", "status": status, "passed": False}]


def ending_in_errors(crashed, trials):
    failure = {"status": "agent_error", "passed": False, "error": "KeyError: 'x'"}
    return [{"task": f"t{at}", **(failure if at < crashed else {"passed": True})} for at in range(trials)]


def gate(held):
    return graded(criterion("safe", held, gate=True), *(criterion(name, name < "d") for name in "abcd"))


def case(rows, **options):
    return rows, options


TWO_SCALES = [*rewards([0.5], [0.5], domain="law"), {"task": "z", "passed": True, "domain": "web"}]
STEADY, LUCKY = tries("11", "11", "00", "00"), tries("10", "10", "10", "00", system="b")

#: For each code: where it fires, a part of its message, and where it stays silent.
CASES = {
    "partial-credit-gap": (
        case(rewards([1], [0.5], [0.5], [0], [0])),
        "earns 40.0% of the points, but finishes the whole task in only 20.0%",
        case(rewards([1], [0.5], [0.49], [0], [0])),
    ),
    "gate-failures": (
        case(gate(False)),
        "1 of 1 trial that have one, most often “safe”. Those trials still earn 60.0%",
        case([*gate(True), {"task": "t", "status": "infra_error"}]),
    ),
    "refusals": (
        case(with_status("refused")),
        "1 of 4 trials. “a” is hit most: it scores 50.0% with them and 66.7% without",
        case(with_status("timeout")),
    ),
    "errors": (case(with_status("grader_error")), "In 1 of 4 trials", case(with_status("agent_error"))),
    "suspect-tasks": (
        case([*passing(20, 30), *[{"task": "x", "status": "grader_error"}] * 4]),
        "1 of 31 tasks may be faulty: “x”. Its grader often errs: in 4 of 4 trials.",
        case([*passing(20, 30), {"task": "x", "status": "grader_error"}]),
    ),
    "crashes": (
        case(ending_in_errors(3, 30)),
        "3 of the 30 trials",
        case(ending_in_errors(3, 31)),
    ),
    "passes-for-nothing": (
        case(tries("1", "0", system="nop")),
        "1 of 2 tasks",
        case(tries("0", "0", system="nop")),
    ),
    "single-run": (case(tries("1", "0")), "“a” had one try", case(tries("11", "00"))),
    "best-of-headline": (
        case(tries("10", "10"), scheme="pass@2"),
        "The 100.0% of “a” counts only each task's best try. In real use, someone must pick that one out. "
        "A typical try scores 50.0%.",
        case(tries("10", "10"), scheme="pass^2"),
    ),
    "unequal-trials": (case(tries("11", "000")), "2 to 3 trials", case(tries("11", "00"))),
    "flaky-tasks": (
        case(rewards([0.6, 0.9], *[[1, 1]] * 9)),
        "1 of 10 tasks",
        case(rewards([0.6, 0.9], [0.61, 0.9], *[[1, 1]] * 9)),
    ),
    "too-few-tasks": (case(passing(45, 90)), "from 39.6% to 60.4%", case(passing(50, 100))),
    "domain-imbalance": (
        case(tries(*"1111", domain=["x", "x", "x", "y"])),
        "“x” has 3 of 4 tasks (75.0%), where an equal share is 50.0%",
        # Tasks count, and not their trials.
        case(tries("11111", "11111", "1", domain=["x", "x", "y"])),
    ),
    "mixed-scales": (
        case(TWO_SCALES, scheme="gdpx"),
        "scores 50.0%, against 75.0% here",
        case(TWO_SCALES, scheme="gdpx-strict"),
    ),
    "different-task-sets": (
        case(tries(*"101") + tries(*"10", system="b")),
        "2 to 3 tasks each, 2 shared",
        case(tries(*"101") + tries(*"100", system="b")),
    ),
    "rank-flips": (
        case(STEADY + LUCKY),
        "“a” is ahead of “b” under pass@1, and behind it under pass@2",
        case(STEADY + tries("10", "10", "00", "00", system="b")),
    ),
    "self-judging": (
        case(judged("claude-haiku-4-5", model="claude-opus-4-6")),
        "“claude-haiku-4-5”, a model of its own family (anthropic)",
        case(judged("gpt-5", model="claude-opus-4-6")),
    ),
    "vendor-built": (
        case(tries("1", model="gpt-5"), about={"built_by": "OpenAI"}),
        "(OpenAI) also profits from “a”",
        case(tries("1", model="gpt-5"), about={"built_by": "Anthropic"}),
    ),
    "judge-unchecked": (
        case(judged("gpt-5")),
        "verdicts of “gpt-5”",
        case(judged("gpt-5"), about={"judge_checked": True}),
    ),
    "private-tasks": (
        case(tries("1"), about={"tasks_public": False}),
        "are not public",
        case(tries("1"), about={"tasks_public": True}),
    ),
    "public-hidden-gap": (
        case(split("1" * 18 + "00", "1" * 4 + "0" * 16)),
        "90.0% on the “public” tasks and 20.0% on the “hidden” ones",
        case(split("1" * 12 + "0" * 8, "1" * 9 + "0" * 11)),
    ),
    "effort-unstated": (
        case(tries("1", effort="high") + tries("1", system="b")),
        "stated for “b”.",
        case(tries("1", effort="high")),
    ),
    "harness-differs": (
        case(tries("1", harness="x") + tries("1", system="b", harness="y")),
        "2 harnesses (x and y)",
        case(tries("1", harness="x") + tries("1", system="b", harness="x")),
    ),
    "cost-unknown": (
        case(tries("1", "1", cost_usd=[0.1, None])),
        "1 of 2 trials is unknown",
        case(tries("1", "1", cost_usd=[0.1, 0.0])),
    ),
    "saturated": (
        case(passing(9, 10) + passing(8, 10, system="b")),
        "score 90.0% and 80.0%",
        case(passing(9, 10) + passing(7, 10, system="b")),
    ),
}


def found(rows, options, sources=()):
    return {finding.code: finding for finding in audit(table(rows, sources), **options).findings}


def test_every_finding_has_its_cases():
    assert list(CASES) == [kind.code for kind in Finding.__subclasses__()]


@pytest.mark.parametrize("code", CASES)
def test_fires_with_its_figures_and_advice(code):
    fires, figures, _ = CASES[code]
    finding = found(*fires)[code]
    assert figures in finding.message
    assert finding.advice
    assert json.loads(json.dumps(finding.to_dict(), allow_nan=False))["code"] == code


@pytest.mark.parametrize("code", CASES)
def test_stays_silent(code):
    assert code not in found(*CASES[code][2])


@pytest.mark.parametrize("code", CASES)
def test_german_has_the_same_figures_in_its_own_format(code):
    rows, options = CASES[code][0]
    examination = audit(table(rows), **options).examination
    with using_language("de"):
        translated = worded(examination)
    for english, german in zip(worded(examination), translated, strict=True):
        pairs = [(english.answer, german.answer), (english.question, german.question)]
        for a, b in zip(english.findings, german.findings, strict=True):
            pairs += [(a.title, b.title), (a.message, b.message), (a.advice, b.advice)]
        for ours, theirs in pairs:
            assert ours != theirs
            figures = re.findall(r"\d+\.\d+", ours)
            assert [each.replace(".", ",") for each in figures] == re.findall(r"\d+,\d+", theirs)
            assert not re.search(r"\d%|\b(the|of|and|not)\b", theirs)


def test_a_sound_run_has_no_finding():
    rows = tries(*["11"] * 60, *["00"] * 60, model="gpt-5", effort="high", cost_usd=0.1)
    assert found(rows, {}) == {}


@pytest.mark.parametrize(
    ("code", "rows", "options"),
    [
        # Two leaders above 80 % that the tasks do tell apart.
        ("saturated", passing(100, 100) + passing(85, 100, system="b"), {}),
        ("best-of-headline", tries("1", "0"), {"scheme": "best"}),
        ("judge-unchecked", judged("human:ada"), {}),
        ("judge-unchecked", gate(True), {}),
        ("private-tasks", tries("1"), {}),
        ("vendor-built", tries("1", model="llama-4"), {"about": {"built_by": "Metaculus"}}),
        ("vendor-built", tries("1", model="gpt-5"), {"about": {"built_by": "OpenAI", "vendor_built": False}}),
        ("self-judging", judged("one-unknown", model="other-unknown"), {}),
        ("effort-unstated", tries("1"), {"about": {"effort": "none"}}),
        ("public-hidden-gap", tries(*"1" * 20, *"0" * 20, split=["dev"] * 20 + ["test"] * 20), {}),
        (
            "refusals",
            [*tries("1", split="x"), {"task": "r", "status": "refused", "split": "y"}],
            {"split": "x"},
        ),
    ],
)
def test_near_misses_stay_silent(code, rows, options):
    assert code not in found(rows, options)


@pytest.mark.parametrize(
    ("code", "rows", "about"),
    [
        ("self-judging", judged("ours-7b", model="ours-7b"), {}),
        ("self-judging", judged("llama-4", model="ours-7b"), {"families": {"ours-*": "llama"}}),
        ("self-judging", tries("1", system="gpt-5-mini"), {"judged_by": "gpt-4o"}),
        ("vendor-built", tries("1", harness="OpenHands"), {"built_by": "the OpenHands team"}),
        ("vendor-built", tries("1", model="gemini-3"), {"funded_by": ["A fund", "DeepMind"]}),
        ("vendor-built", tries("1"), {"vendor_built": True}),
        ("gate-failures", [{"task": "t", "reward": 0.9, "gate": False}], {}),
    ],
)
def test_other_ways_to_fire(code, rows, about):
    assert code in found(rows, {"about": about})


def test_a_penalty_that_is_a_gate_is_missed_when_it_is_met():
    rows = graded(criterion("leaks", True, weight=-1, gate=True), criterion("done", True, gate=True))
    assert found(rows, {})["gate-failures"].facts.most_missed == "leaks"


def test_a_judges_name_means_what_its_own_book_says():
    rows = judged("j", model="gpt-5", source_file="one.db")
    rows += judged("j", model="gpt-5", system="b", source_file="two.db")
    sources = [
        Source(name, "book", about={"judge_models": {"j": model}})
        for name, model in {"one.db": "gemini-3", "two.db": "gpt-4o"}.items()
    ]
    assert found(rows, {}, sources)["self-judging"].facts.systems == ("b",)


def test_the_tasks_said_to_be_needed_are_enough():
    needed = found(passing(10, 20), {})["too-few-tasks"].facts.tasks_needed
    assert needed < 130
    assert "too-few-tasks" not in found(passing(needed // 2, needed), {})
