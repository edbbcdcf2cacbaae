"""Names why one trial failed, so that trials which failed alike get the same label."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from trialbook.analysis.diagnosis.divergence import Difference, first_difference
from trialbook.analysis.diagnosis.masking import MASK, gist
from trialbook.records.messages import Message, joined
from trialbook.records.text import shorten
from trialbook.records.timeline import timeline
from trialbook.records.trial import CODE, UNRECOVERED, Trial, Verdict


class Quote(str):
    """The part of a label that is someone else's text, in which an id may be left."""

    __slots__ = ()


_NO_REASON = Message("Failed, with no reason recorded")
_PARTIAL = Message("Earned only partial credit, with no reason recorded")
#: The labels that name no cause.
UNEXPLAINED = (_NO_REASON, _PARTIAL)
_ENDINGS = {
    "timeout": Message("Timed out"),
    "refused": Message("Refused"),
    "agent_error": Message("The agent crashed"),
    "infra_error": Message("Infrastructure error"),
    "grader_error": Message("Grader error"),
}
#: The values of the column `limit`. Inspect also has `operator`, for a sample that a person ended.
STATED_LIMITS = ("context", "time", "working", "message", "token", "turn", "cost", "custom", "steps")

_IS_EMPTY, _TESTS = Message("it is empty"), Message("tests of the task")
_NO_ANSWER, _WRONG_ANSWER = Message("no answer found"), Message("a wrong answer")
#: Inspect's scorers that compare the answer with a target, and lm-eval's target.
_COMPARING = ("match", "includes", "exact", "answer", "pattern", "choice", "target")
#: The shapes of the built-in checks' reasons, and what each comes to without the values that one task
#: expects. A group in the pattern is a tool's name.
_SHAPES = [
    (re.compile(pattern, re.DOTALL), meaning)
    for pattern, meaning in (
        (r'must (?:equal|contain|match) .*; found "(?:\s|\\n)*"$', _IS_EMPTY),
        (r"must .*; found no (?:number|mathematics|clear choice)$", _NO_ANSWER),
        (r"must (?:be|equal|choose) .*; (?:found|read|chose) ", _WRONG_ANSWER),
        (r"must (?:contain|match) .*; found ", Message("the expected text is missing")),
        (r"must not (?:equal|contain|match) .*; found ", Message("it has forbidden text")),
        (r"must call (\S+) .*; 0 calls succeeded$", Message("no call of {tool} succeeded", tool="")),
        (r"no call of (\S+) (?:with .* )?succeeded", Message("no call of {tool} succeeded", tool="")),
        (r"must call (\S+) .* succeeded$", Message("called {tool} too often or too seldom", tool="")),
        (r"step \d+ called (\S+)", Message("called {tool}", tool="")),
        (r"took [\d,]+ steps?, and may take", Message("too many steps")),
        (r"(?:the answer|\S+) is not JSON: ", Message("it is not JSON")),
    )
]
#: What follows these is one task's own: a test's line, or a program's output.
_PARTICULARS = re.compile(r", at: .*|(?<=\d), not \d+(?::.*\n.*|$)", re.DOTALL)
#: SWE-bench's two criteria, whose reasons list tests.
_TEST_GROUPS = {
    "fail_to_pass": Message("tests that should be fixed still fail"),
    "pass_to_pass": Message("tests that passed before fail"),
}
#: promptfoo's and Inspect's checks whose reasons a model writes, though the log names no judge.
_JUDGED = re.compile(r"llm-rubric|model[-_]graded|factuality|g-eval|answer-relevance|context-")
#: τ-bench's criteria on what the agent said, which no call explains.
_ON_FACTS = ("outputs", "communicate")
_ON_WORDS = (*_ON_FACTS, "nl_assertion")
_TEST_NAME = re.compile(r"test_|.*::")
_HASH = re.compile(r"(?<![0-9a-z])(?=[a-f-]*\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,})*(?![0-9a-z])")
#: More reasons than this would make each trial a group of its own.
_MOST_REASONS = 3


def cause_of(trial: Trial) -> str:
    """The label of a failed trial's group. It is a `Message` where the words are ours."""
    return causes_of(trial)[0]


def causes_of(trial: Trial) -> tuple[str, str]:
    """The label, and a broader one for when its details prove to differ from task to task."""
    expects = trial.expected_actions is not None
    return causes_given(trial, first_difference(trial, timeline(trial)) if expects else None)


def causes_given(trial: Trial, difference: Difference | None) -> tuple[str, str]:
    """As `causes_of`, for a caller that already has the trial's `first_difference`."""
    error, ending = gist(_without_prose(trial.error or "")), _ENDINGS.get(trial.status)
    if error and trial.status in ("ok", "agent_error"):
        return Quote(error), Quote(error)
    if ending and error and error != "timed out":
        label = Message("{ending}: {error}", ending=ending, error=Quote(error))
        return label, ending if trial.status == "refused" else label
    if ending:
        return ending, ending
    if (limit := trial.columns.get("limit")) in STATED_LIMITS:
        label = Message("Reached its limit: {limit}", limit=limit)
        return label, label
    spoiling = [each for each in trial.verdicts or _logged_misses(trial) if each.spoils_pass]
    if undecided := [_name(verdict, trial) for verdict in spoiling if verdict.met is None]:
        label = Message("No verdict on {criteria}", criteria=joined(sorted(set(undecided))))
        return label, label
    on_words = bool(spoiling) and all(verdict.criterion in _ON_WORDS for verdict in spoiling)
    if difference and not difference.minor and not on_words:
        # τ-bench's log lacks its verdict on the actions wherever it has one on the outputs.
        missed = _missed(spoiling or [Verdict("actions", False)], trial, False)
        label = Message("{missed}: {call}", missed=missed, call=difference.label)
        return label, label
    if spoiling:
        return _missed(spoiling, trial, True), _missed(spoiling, trial, False)
    label = _PARTIAL if trial.reward and trial.reward < 1 else _NO_REASON
    return label, label


def _without_prose(error: str) -> str:
    """A model words each refusal anew, and what an agent did after its endpoint failed is no cause."""
    if error.startswith(UNRECOVERED):
        return re.split(r"\. (?:The agent then ended with|Its answer did not pass)", error)[0]
    if error.startswith(("the model refused", "the agent refused")):
        return ""
    # HumanEval writes `failed: ` and the exception's text, which a bare assertion lacks.
    return "failed a test" if error.strip() == "failed:" else error.removeprefix("trialbook.records.errors.")


def _logged_misses(trial: Trial) -> Iterator[Verdict]:
    """For a log that has a reward and no criteria, its own graders that found fault."""
    for score in trial.logged_scores:
        is_zero = score.value in ("0", "0.0") or (score.value is None and trial.reward == 0)
        if not (score.met is False or (score.met is None and is_zero and (score.expected or score.reason))):
            continue
        if _TEST_NAME.match(score.name):
            yield Verdict(_TESTS, False)
        elif score.name in _COMPARING and score.expected:
            unread = score.actual == "[invalid]" or (score.reason or "").startswith("Scoring pattern not")
            yield Verdict(score.name, False, reason=_NO_ANSWER if unread else _WRONG_ANSWER)
        else:
            yield Verdict(score.name, False, reason=score.reason)


def _missed(verdicts: Sequence[Verdict], trial: Trial, explained: bool) -> str:
    reasons = [_why(verdict, trial) if explained else "" for verdict in verdicts]
    if len(set(reasons)) > _MOST_REASONS:
        reasons = [""] * len(verdicts)
    missed: dict[str, set[str]] = defaultdict(set)
    incurred: dict[str, set[str]] = defaultdict(set)
    for verdict, reason in zip(verdicts, reasons, strict=True):
        (incurred if verdict.weight < 0 else missed)[reason].add(_name(verdict, trial))
    parts = [Message("Missed {criteria}", criteria=_listed(missed))] if missed else []
    parts += [Message("Incurred {penalties}", penalties=_listed(incurred))] if incurred else []
    return joined(parts, ". ") if parts else ""


def _listed(by_reason: Mapping[str, set[str]]) -> str:
    """Criteria with one reason stand together before it, and those with none come last."""
    named = {reason: joined(sorted(names)) for reason, names in by_reason.items()}
    explained = (
        Message("{names} ({reason})", names=names, reason=why) for why, names in named.items() if why
    )
    return joined([*sorted(explained), *([named[""]] if "" in named else [])])


def _name(verdict: Verdict, trial: Trial) -> str:
    if verdict.criterion is _TESTS:
        return _TESTS
    if not verdict.criterion:
        return Message("an unnamed criterion")
    if trial.passed is not None and _TEST_NAME.match(verdict.criterion):
        # A log that states the pass lists a task's tests beside it, and no other task has those.
        return _TESTS
    name = _HASH.sub(MASK, shorten(verdict.criterion, 120))
    if (
        trial.task in name
        and trial.task != name
        and re.search(r"\d", trial.task)
        and not trial.task.isdigit()
    ):
        return re.sub(rf"(?<![^\W_]){re.escape(trial.task)}(?![^\W_])", MASK, name)
    return name


def _why(verdict: Verdict, trial: Trial) -> str:
    """A judge's reason is prose, which is never the same twice."""
    criterion, reason = verdict.criterion or "", verdict.reason
    if isinstance(reason, Message):
        return reason
    if not reason and criterion in _ON_FACTS and trial.expected_actions is not None:
        return Message("it did not tell the user a required fact")
    if not reason or verdict.judge not in (None, CODE) or _JUDGED.match(criterion):
        return ""
    if criterion in _TEST_GROUPS and reason.startswith("Failed: "):
        return _TEST_GROUPS[criterion]
    for pattern, meaning in _SHAPES:
        if found := pattern.match(reason[:4000]):
            return Message(meaning.template, tool=found[1]) if found.groups() else meaning
    if reason.startswith(("must equal ", "must contain ", "must match ", "must not ")) and len(reason) > 500:
        # The stored reason was cut before it said what was found.
        return _why(Verdict(criterion, False, reason=f"{reason[:20]}; found {MASK}"), trial)
    return Quote(gist(_PARTICULARS.sub("", reason[:20_000])))
