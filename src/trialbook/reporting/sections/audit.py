"""The five questions and their answers, for the page of `audit` and for the report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.analysis.audit.examination import Examination
from trialbook.analysis.audit.findings import (
    Amounts,
    Answer,
    Interests,
    Runs,
    Setup,
    Success,
    Weighting,
)
from trialbook.analysis.figures import Unit
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.scoring import Scores
from trialbook.reporting import numbers
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Block, Heading, Paragraph, Question, table
from trialbook.reporting.numbers import counted, listed, percent
from trialbook.reporting.render.markdown import COMMAND
from trialbook.reporting.sections.findings import (
    WordedFinding,
    anchor_of,
    count_range,
    scale_name,
    worded_finding,
)
from trialbook.reporting.sections.score import about_intervals, task_set
from trialbook.reporting.terms import gloss, label
from trialbook.reporting.translation import _, ngettext

_MOST_NAMES = 4


@dataclass(frozen=True, slots=True)
class WordedQuestion:
    id: str
    question: str
    answer: str
    findings: tuple[WordedFinding, ...]

    def to_dict(self) -> dict[str, Any]:
        codes = [finding.code for finding in self.findings]
        return {"id": self.id, "question": self.question, "answer": self.answer, "findings": codes}


def worded(examination: Examination, of_claim: bool = False) -> tuple[WordedQuestion, ...]:
    """The five questions with their answers and findings, as plain text in the current language."""
    findings = [worded_finding(each, of_claim) for each in examination.findings]
    questions = []
    for facts in examination.answers:
        question, sentences = _question_and_answer(facts)
        own = tuple(each for each in findings if each.facts.question == facts.id)
        questions.append(WordedQuestion(facts.id, question, " ".join(sentences), own))
    return tuple(questions)


def audit_page(scores: Scores, examination: Examination) -> Iterator[Block]:
    systems = scores.systems
    tasks, trials = task_set(scores), counted(sum(each.trials for each in systems), "trial")
    if len(systems) == 1:
        title = _("Audit of {system}", system=systems[0].system)
    else:
        title = _("Audit of {count:,} systems", count=len(systems))
    yield Heading(f"{title}: {tasks}, {trials}")
    rows = [
        [
            each.system,
            numbers.value(each.score),
            numbers.interval(each.score),
            numbers.count(each.score.tasks) if each.score and not scores.same_tasks else "",
        ]
        for each in systems
    ]
    yield table([_("System"), label(scores.scheme.name), numbers.interval_title(), _("Tasks")], rows)
    yield Paragraph(about_intervals(each.score for each in systems))
    yield from numbered_questions(worded(examination))
    closing = [_("No findings.")]
    if count := len(examination.findings):
        closing = [
            ngettext("{count:,} finding, marked with !.", "{count:,} findings, marked with !.", count=count)
        ]
    if any(map(_has_unstated_parts, examination.answers)):
        closing.append(_("To fill in what is not stated, use the suite's `about`, or --about FILE."))
    yield Paragraph(" ".join(closing))


def numbered_questions(questions: Sequence[WordedQuestion]) -> Iterator[Block]:
    for number, question in enumerate(questions, 1):
        yield Heading(f"{number}. {question.question}")
        yield Paragraph(question.answer)
        yield from map(finding_paragraph, question.findings)


def finding_paragraph(finding: WordedFinding) -> Block:
    """A command shows the finding's code, which the manual and the JSON use too, in place of its title."""
    return Paragraph(f"! {finding.code}: {finding.message} → {finding.advice}")


def questions_section(found: Contents) -> Iterator[Question]:
    for each in worded(found.examination):
        findings = [(it.title, it.message, _with_keys_quoted(it.advice)) for it in each.findings]
        yield Question(each.question, each.answer, findings, [anchor_of(it.facts) for it in each.findings])


def _with_keys_quoted(advice: str) -> str:
    """The report marks up only whole commands, so other words in backticks get quotation marks."""
    advice = re.sub("`(?=[a-z]+ --)", "`trialbook ", advice)
    return re.sub(
        "`([^`]+)`", lambda it: it[0] if COMMAND.fullmatch(it[0]) else numbers.quoted(it[1]), advice
    )


def _has_unstated_parts(facts: Answer) -> bool:
    """Whether the answer lacks something that an `about` or the trials could state."""
    match facts:
        case Interests():
            judged = facts.judges or facts.judged_by_people or facts.judged_by_code
            flags = facts.vendor_built, facts.tasks_public, facts.judge_checked if facts.judges else True
            return not (facts.built_by and judged) or None in flags
        case Setup():
            return bool(facts.unstated) or not facts.tasks_from
    return False


def _question_and_answer(facts: Answer) -> tuple[str, Iterator[str]]:
    match facts:
        case Success():
            return _("What counts as success?"), _success(facts)
        case Runs():
            return _("How often did it run?"), _runs(facts)
        case Weighting():
            return _("Do tasks or domains count equally, and on one scale?"), _weighting(facts)
        case Interests():
            return _("Who built it, who judged, who profits? Can others check it?"), _interests(facts)
        case Setup():
            return _("What exactly ran, at what price? Is it like your own work?"), _setup(facts)


def _entry(name: str, value: str | None) -> str:
    """One fact of an answer, such as `Built by: Acme.`"""
    said = value or _("not stated")
    return f"{name}: {said.removesuffix('.')}."


def _success(facts: Success) -> Iterator[str]:
    if (scheme := facts.scheme) is None:
        yield _("Not stated.")
        return
    yield _trial_value(scheme)
    for value in sorted(scheme.values - {scheme.value}):
        domains = listed(domain for domain, own in scheme.domains if own == value)
        yield _("In {domains}, the scale is {scale}.", domains=domains, scale=scale_name(value))
    if scheme.pass_at != 1 and "pass" in scheme.values:
        yield _("A reward of {least} is enough to pass.", least=percent(scheme.pass_at, 0))
    if scheme.values == {"pass"} and facts.partial_credit:
        yield _("The trials also record partial credit, which this score ignores.")
    if scheme.value == "reward" and facts.partial_credit is False:
        yield _("No trial earned a part, though.")
    if scheme.values == {"reward"} and facts.gates:
        yield _("Some criteria are gates (must-haves), which this score treats like any other.")


def _trial_value(scheme: Scheme) -> str:
    name = label(scheme.name)
    match scheme.value:
        case "pass":
            return _("All or nothing ({scheme}): a trial passes, or it earns 0.", scheme=name)
        case "reward":
            return _(
                "Partial credit ({scheme}): half the work earns half the points, "
                "even if the result is of no use.",
                scheme=name,
            )
        case "gated":
            return _(
                "A gate ({scheme}): {criteria} of the score is for the criteria met, "
                "and {gates} is earned only if every must-have holds.",
                scheme=name,
                criteria=percent(scheme.gated_weights[0], 0),
                gates=percent(scheme.gated_weights[1], 0),
            )
        case "gated-reward":
            return _(
                "Partial credit behind a gate ({scheme}): one missed must-have makes the trial worth 0.",
                scheme=name,
            )
    return _("The score is {scheme}: {gloss}.", scheme=name, gloss=gloss(scheme.value))


def _runs(facts: Runs) -> Iterator[str]:
    tasks, trials = facts.tasks, facts.trials_per_task
    if tasks and trials:
        yield _(
            "{tasks}, with {trials} of each.",
            tasks=count_range(*tasks, "task"),
            trials=count_range(*trials, "trial"),
        )
    else:
        yield _entry(_("Tasks"), tasks and numbers.count(tasks[1]))
        yield _entry(_("Tries at each"), trials and numbers.count(trials[1]))
    if trials == (1, 1):
        return
    if (scheme := facts.scheme) is None:
        yield _entry(_("Which try counts"), None)
        return
    k = scheme.k or "k"
    rules = {
        "mean": _("The score is the mean of the tries."),
        "pass@k": _("A task counts as solved if any one of {k} tries passes.", k=k),
        "pass^k": _("A task counts as solved only if all of {k} tries pass.", k=k),
        "best": _("Only each task's best try counts."),
        "worst": _("Only each task's worst try counts."),
    }
    yield rules["mean" if k == 1 else scheme.repeats]


def _weighting(facts: Weighting) -> Iterator[str]:
    if facts.scheme is None:
        yield _("Not stated.")
        return
    scales = _("all on one scale") if facts.one_scale else _("on different scales")
    weightings = {
        "task": _("Every task counts equally, {scales}.", scales=scales),
        "domain": _("Every domain counts equally, whatever its size, {scales}.", scales=scales),
        "weight": _("Each task counts by its weight, {scales}.", scales=scales),
        "trial": _("Every trial counts equally, {scales}.", scales=scales),
    }
    yield weightings[facts.scheme.weighting]
    if (facts.domains or 0) > 1:
        yield _("The tasks come from {count:,} domains.", count=facts.domains)
    if facts.same_tasks:
        yield _("All systems had the same tasks.")


def _yes_or_no(flag: bool | None) -> str | None:
    return None if flag is None else _("yes") if flag else _("no")


def _interests(facts: Interests) -> Iterator[str]:
    yield _entry(_("Built by"), listed(facts.built_by))
    if facts.funded_by:
        yield _entry(_("Funded by"), listed(facts.funded_by))
    judges = list(facts.judges)
    if facts.judged_by_people:
        judges.append(_("people"))
    if facts.judged_by_code:
        judges.append(_("code"))
    yield _entry(_("Judged by"), listed(judges, _MOST_NAMES))
    if facts.judges:
        yield _entry(_("Judge checked against people"), _yes_or_no(facts.judge_checked))
    yield _entry(_("Made by a seller of a tested system"), _yes_or_no(facts.vendor_built))
    yield _entry(_("Tasks public"), _yes_or_no(facts.tasks_public))


def _setup(facts: Setup) -> Iterator[str]:
    parts = {
        "model": (_("Model"), listed(facts.models, _MOST_NAMES)),
        "harness": (_("Harness"), listed(facts.harnesses, _MOST_NAMES)),
        "effort": (_("Effort"), listed(facts.efforts, _MOST_NAMES)),
        "cost": (_("Cost of a task"), _amount_range(facts.cost_per_task, "usd")),
    }
    for key, (name, value) in parts.items():
        if value and (lacking := facts.unstated.get(key)):
            value = ngettext(
                "{value} (not stated for {count:,} system)",
                "{value} (not stated for {count:,} systems)",
                count=lacking,
                value=value,
            )
        yield _entry(name, value)
    if facts.seconds_per_task:
        yield _entry(_("Time"), _amount_range(facts.seconds_per_task, "seconds"))
    yield _entry(_("Source of the tasks"), listed(facts.tasks_from))


def _amount_range(amounts: Amounts | None, unit: Unit) -> str:
    if amounts is None:
        return ""
    low, high = (numbers.amount(end, unit) for end in amounts)
    return low if low == high else numbers.from_to(low, high)
