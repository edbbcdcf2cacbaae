"""The page of `audit`, and its wording for any other page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.analysis.audit.findings import Finding
from trialbook.analysis.audit.rules import Examination
from trialbook.analysis.scoring import Scores
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, table
from trialbook.reporting.language import ENGLISH, Language, language
from trialbook.reporting.meanings import label
from trialbook.reporting.sections import audit_answers, audit_findings
from trialbook.reporting.sections.audit_advice import ADVICE
from trialbook.reporting.sections.score import about_intervals, task_set


@dataclass(frozen=True, slots=True)
class WordedFinding:
    facts: Finding
    #: What was found, and what to do about it.
    message: str
    advice: str

    @property
    def code(self) -> str:
        return self.facts.code

    def to_dict(self) -> dict[str, Any]:
        figures = self.facts.to_dict()
        words = {"message": self.message, "advice": self.advice}
        about = {"question": self.facts.question, "systems": figures.pop("systems", [])}
        return {"code": self.code, **words, **about, "figures": figures}


@dataclass(frozen=True, slots=True)
class WordedQuestion:
    id: str
    question: str
    answer: str
    findings: tuple[WordedFinding, ...]

    def to_dict(self) -> dict[str, Any]:
        codes = [finding.code for finding in self.findings]
        return {"id": self.id, "question": self.question, "answer": self.answer, "findings": codes}


def worded(examination: Examination, lang: str = "en") -> tuple[WordedQuestion, ...]:
    """The five questions with their answers and findings, in `en` or `de`. All of it is plain text."""
    say = language(lang)
    return tuple(
        WordedQuestion(
            facts.id,
            audit_answers.question(facts.id, say),
            audit_answers.answer(facts, say),
            tuple(worded_finding(each, say) for each in examination.findings if each.question == facts.id),
        )
        for facts in examination.answers
    )


def worded_finding(finding: Finding, say: Language = ENGLISH) -> WordedFinding:
    return WordedFinding(finding, audit_findings.message(finding, say), say.pick(*ADVICE[finding.code]))


def audit_page(scores: Scores, questions: Sequence[WordedQuestion]) -> Iterator[Block]:
    systems = scores.systems
    who = systems[0].system if len(systems) == 1 else counted(len(systems), "system")
    yield Heading(f"Audit of {who}: {task_set(scores)}, {counted(sum(s.trials for s in systems), 'trial')}")
    rows = [
        [
            each.system,
            numbers.value(each.score),
            numbers.interval(each.score),
            f"{each.score.tasks:,}" if each.score and not scores.same_tasks else "",
        ]
        for each in systems
    ]
    yield table(["System", label(scores.scheme.name), "95% interval", "Tasks"], rows)
    yield Paragraph(about_intervals(each.score for each in systems))
    yield from question_blocks(questions)
    codes = [finding.code for question in questions for finding in question.findings]
    closing = f"{counted(len(codes), 'finding')}, marked with !." if codes else "No findings."
    if any("not stated" in question.answer for question in questions):
        closing += " To fill in what is not stated, use the suite's `about`, or --about FILE."
    yield Paragraph(closing)


def question_blocks(questions: Sequence[WordedQuestion]) -> Iterator[Block]:
    for number, question in enumerate(questions, 1):
        yield Heading(f"{number}. {question.question}")
        yield Paragraph(question.answer)
        yield from map(finding_block, question.findings)


def finding_block(finding: WordedFinding) -> Block:
    return Paragraph(f"! {finding.code}: {finding.message} → {finding.advice}")
