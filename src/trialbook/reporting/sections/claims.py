"""The page of `audit` for published figures. It is in English only, since no report holds it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trialbook.analysis.audit.claims import Claim, ClaimPair
from trialbook.analysis.audit.findings import QUESTIONS, Finding
from trialbook.analysis.audit.rules import Examination
from trialbook.records.text import counted
from trialbook.reporting.document import Block, Heading, Paragraph, Verbatim
from trialbook.reporting.language import ENGLISH
from trialbook.reporting.sections.audit import (
    WordedFinding,
    WordedQuestion,
    finding_block,
    question_blocks,
    worded,
    worded_finding,
)
from trialbook.reporting.sections.audit_advice import CLAIM_ADVICE

#: What to ask a claim's publisher, by the key that would hold the answer.
OPEN_QUESTIONS = {
    "scheme": "How was it counted: pass or partial credit, the mean or the best try?",
    "benchmark": "Which benchmark was it, in which version?",
    "tasks": "How many tasks were there?",
    "trials": "How many tries did each task get?",
    "built_by": "Who built the test?",
    "vendor_built": "Does its builder or funder sell the tested system?",
    "judged_by": "Who judged: code, people, or which model?",
    "judge_checked": "Was the judge checked against people?",
    "tasks_public": "Can others see the tasks?",
    "model": "Which model ran?",
    "harness": "In which harness?",
    "effort": "At which reasoning effort?",
    "cost_per_task": "What did one task cost?",
    "tasks_from": "Where do the tasks come from?",
}
_TERMS = {
    "benchmark": "the benchmark",
    "split": "the split",
    "tasks": "the number of tasks",
    "scheme": "the way of counting",
    "judged_by": "the judge",
    "trials": "the number of tries",
}


def claim_finding(finding: Finding) -> WordedFinding:
    said = worded_finding(finding)
    return replace(said, advice=CLAIM_ADVICE.get(finding.code, said.advice))


def claim_questions(examination: Examination) -> tuple[WordedQuestion, ...]:
    return tuple(
        replace(question, findings=tuple(claim_finding(each.facts) for each in question.findings))
        for question in worded(examination)
    )


def across_claims(
    claims: Sequence[Claim], each: Sequence[Sequence[WordedQuestion]]
) -> tuple[WordedQuestion, ...]:
    """The five questions once, with every claim's answers and findings."""

    def joined(asked: Sequence[WordedQuestion]) -> WordedQuestion:
        answers = [question.answer for question in asked]
        named = (f"{claim.name}: {answer}" for claim, answer in zip(claims, answers, strict=True))
        findings = tuple(finding for question in asked for finding in question.findings)
        return replace(
            asked[0], answer=" ".join(named if len(set(answers)) > 1 else answers[:1]), findings=findings
        )

    return tuple(joined([questions[at] for questions in each]) for at in range(len(QUESTIONS)))


def claim_page(claim: Claim, questions: Sequence[WordedQuestion]) -> Iterator[Block]:
    score = ENGLISH.percent(claim.score)
    yield Heading(f"{claim.name}: {score}" + (f" on {claim.benchmark}" if claim.benchmark else ""))
    yield Paragraph(_range(claim) + (f" Source: {claim.source}" if claim.source else ""))
    yield from question_blocks(questions)
    if keys := claim.open_keys:
        yield Heading(f"{counted(len(keys), 'open question')} for its publisher")
        yield Verbatim("\n".join(f"{OPEN_QUESTIONS[key]} ({key})" for key in keys))


def _range(claim: Claim) -> str:
    if (figure := claim.figure) is None:
        return "Without the number of tasks, nothing says how far off this figure may be."
    sentence = (
        f"With {counted(figure.tasks, 'task')}, the score on many more like them could be anywhere from "
        f"{ENGLISH.span(figure)} (95% interval)."
    )
    scheme = claim.scheme
    if scheme and scheme.weighting in ("domain", "weight"):
        return f"{sentence} That holds if tasks count equally. Here they do not, so it may be wider."
    if claim.trials != 1 or scheme is None or scheme.values != {"pass"}:
        return f"{sentence} Repeats or partial credit may narrow that, but only the trials can show it."
    return sentence


def pair_sentence(pair: ClaimPair) -> str:
    names = f"{ENGLISH.quoted(pair.first.name)} and {ENGLISH.quoted(pair.second.name)}"
    if pair.differ:
        reasons = (
            f"{_TERMS[key]} ({_term(pair.first, key)} against {_term(pair.second, key)})"
            for key in pair.differ
        )
        return f"{names} cannot be compared. They differ in {ENGLISH.listed(reasons)}."
    if (gap := pair.difference) is None:
        lacking = ENGLISH.listed(_TERMS[key] for key in pair.unstated)
        return f"It is not known whether {names} can be compared. Both must state {lacking}."
    ahead = ENGLISH.quoted((pair.first if gap.value > 0 else pair.second).name)
    verdict = (
        f"{ahead} is ahead by more than chance"
        if pair.decided
        else "These figures alone cannot tell them apart"
    )
    return (
        f"{names} can be compared. {verdict}: the first minus the second is "
        f"{ENGLISH.points(gap.value, signed=True)} (95% interval {ENGLISH.change_interval(gap)})."
    )


def _term(claim: Claim, key: str) -> str:
    if key == "judged_by":
        return ENGLISH.listed(claim.about.judged_by)
    value = getattr(claim, key)
    return str(value.name if key == "scheme" else value)


def pairs_page(pairs: Sequence[ClaimPair], findings: Sequence[WordedFinding]) -> Iterator[Block]:
    if pairs:
        yield Heading("Can they be compared?")
    yield from (Paragraph(pair_sentence(pair)) for pair in pairs)
    yield from map(finding_block, findings)
