"""What stands beside a trial's transcript: verdicts, cause, signs, expected actions and annotations."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trialbook.analysis.diagnosis.causes import UNEXPLAINED, cause_of
from trialbook.analysis.diagnosis.divergence import (
    ExpectedRow,
    against_expected,
    first_difference,
)
from trialbook.analysis.diagnosis.signs import sign_label, signs_of
from trialbook.records.annotation import Annotation, standing
from trialbook.records.messages import Message
from trialbook.records.timeline import Entry
from trialbook.records.trial import LoggedScore, Trial
from trialbook.reporting import numbers
from trialbook.reporting.render.transcript.texts import SENTENCES, Text
from trialbook.reporting.render.transcript.turns import arguments
from trialbook.reporting.sections.trial import VerdictLine, logged_outcome, shown_verdicts, verdict_line
from trialbook.reporting.translation import _, format_number, translate

_MATCHES = {
    "same": Message("as expected"),
    "wrong-arguments": Message("other arguments"),
    "missing": Message("never called"),
    "unexpected": Message("not expected"),
}


@dataclass(frozen=True, slots=True)
class Expectation:
    """An expected action, and what the agent did about it."""

    tool: str
    #: A class of the style sheet, and the words for it.
    mark: str
    outcome: str
    #: The number of the agent's call.
    at: int | None
    arguments: Sequence[tuple[str, Text]]
    #: The path of each argument that differs, its expected value and its actual one.
    differences: Sequence[tuple[str, Text, Text]]


@dataclass(frozen=True, slots=True)
class Scored:
    """A score that a log states."""

    name: str
    mark: str
    outcome: str
    expected: Text | None
    actual: Text | None
    reason: Text | None


@dataclass(frozen=True, slots=True)
class Remark:
    """An annotation."""

    title: str
    outcome: str
    facts: str
    reason: Text | None
    cited: Sequence[int]


@dataclass
class Findings:
    """It is empty for a blind reader."""

    error: Text | None = None
    verdicts: list[tuple[VerdictLine, Text | None]] = field(default_factory=list)
    scores: list[Scored] = field(default_factory=list)
    cause: str = ""
    #: Each sign's label, and the entry that shows it.
    signs: list[tuple[str, int | None]] = field(default_factory=list)
    #: None if the task does not say which actions it expects.
    expected: list[Expectation] | None = None
    remarks: list[Remark] = field(default_factory=list)
    #: By an entry's number: the labels that it carries, and the action that it got wrong.
    flags: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    wrong: dict[int, Expectation] = field(default_factory=dict)

    def texts(self) -> Iterator[Text]:
        reasons = [*(reason for _line, reason in self.verdicts), *(each.reason for each in self.remarks)]
        yield from filter(None, (self.error, *reasons))
        for score in self.scores:
            yield from filter(None, (score.expected, score.actual, score.reason))
        for each in self.expected or ():
            yield from (text for _name, text in each.arguments)
            yield from (text for _path, *values in each.differences for text in values)


def findings_of(
    trial: Trial,
    entries: Sequence[Entry],
    failed: bool,
    annotations: Sequence[Annotation],
    signs: Mapping[str, int | None],
) -> Findings:
    found = Findings(_sentences("error", trial.error))
    if failed and (cause := cause_of(trial)) not in UNEXPLAINED:
        found.cause = translate(cause)
    found.verdicts = [
        (verdict_line(verdict), _sentences(f"verdict-{at}", verdict.reason))
        for at, verdict in enumerate(shown_verdicts(trial))
    ]
    found.scores = [_scored(f"score-{at}", each) for at, each in enumerate(trial.logged_scores)]
    if trial.expected_actions is not None:
        rows = against_expected(trial, entries)
        # Where the agent's calls were not seen, the actions are listed and nothing is said of them.
        compared, rows = bool(rows), rows or [ExpectedRow(each, None) for each in trial.expected_actions]
        found.expected = [_expectation(f"expected-{at}", row, compared) for at, row in enumerate(rows)]
        found.wrong = {each.at: each for each in found.expected if each.at and each.differences}
        if (first := first_difference(trial, entries)) and first.at and not first.minor:
            found.flags[first.at].append(_("first difference from the expected actions"))
    own = {name: seen.at for name, seen in signs_of(trial, entries).items() if seen.present}
    for name, number in {**own, **signs}.items():
        found.signs.append((translate(sign_label(name)), number))
        if number:
            found.flags[number].append(found.signs[-1][0])
    found.remarks = [
        _remark(f"annotation-{at}", each, entries) for at, each in enumerate(standing(list(annotations)))
    ]
    return found


def _sentences(key: str, text: str | None) -> Text | None:
    return Text(key, text, SENTENCES) if text else None


def _scored(key: str, score: LoggedScore) -> Scored:
    return Scored(
        score.name,
        "" if score.met is None else "pass" if score.met else "fail",
        logged_outcome(score),
        _sentences(f"{key}-want", score.expected),
        _sentences(f"{key}-got", score.actual),
        _sentences(key, score.reason),
    )


def _expectation(key: str, row: ExpectedRow, compared: bool) -> Expectation:
    differences = [
        (each.path, _value(f"{key}-want-{at}", each.expected), _value(f"{key}-got-{at}", each.actual))
        for at, each in enumerate(row.arguments)
    ]
    mark = "pass" if row.match == "same" else "void" if row.minor or not compared else "fail"
    outcome = translate(_MATCHES[row.match]) if compared else ""
    if row.match == "same" and row.entry and row.entry.failed:
        mark, outcome = "void", _("called, and failed")
    given = (
        arguments(key, row.tool, row.expected.arguments or None)
        if row.expected and row.match != "same"
        else []
    )
    number = row.entry.number if row.entry else None
    return Expectation(row.tool, mark, outcome, number, given, differences)


def _value(key: str, value: object) -> Text:
    """A text keeps its quotes, since `"2"` for `2` may be the whole difference."""
    return Text.of(key, _("absent") if value is None else f'"{value}"' if isinstance(value, str) else value)


def _remark(key: str, annotation: Annotation, entries: Sequence[Entry]) -> Remark:
    if annotation.kind == "note":
        outcome = ""
    elif annotation.met is None:
        outcome = _("undecided") if annotation.score is None else ""
    elif annotation.is_on_question:
        outcome = _("yes") if annotation.met else _("no")
    else:
        outcome = _("met") if annotation.met else _("missed")
    facts = [
        annotation.judge,
        annotation.score is not None and _("score {score}", score=format_number(annotation.score, ".4g")),
        annotation.cost_usd and numbers.dollars(annotation.cost_usd),
    ]
    first_at = {entry.position: entry.number for entry in reversed(entries)}
    cited = annotation.entries or [first_at[at] for at in annotation.cited if at in first_at]
    return Remark(
        annotation.name or _("Note"),
        outcome,
        ", ".join(str(each) for each in facts if each),
        _sentences(key, annotation.reason),
        cited,
    )
