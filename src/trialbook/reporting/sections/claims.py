"""The page of `audit` for published figures that come with no trials."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trialbook.analysis.audit.claims import Claim, ClaimPair, examine_claim, joint_findings
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, Verbatim
from trialbook.reporting.numbers import listed, quoted
from trialbook.reporting.sections.audit import WordedQuestion, finding_paragraph, numbered_questions, worded
from trialbook.reporting.sections.findings import WordedFinding, worded_finding
from trialbook.reporting.translation import _, ngettext


def claims_page(claims: Sequence[Claim], pairs: Sequence[ClaimPair]) -> Iterator[Block]:
    if pairs:
        yield Heading(_("Can they be compared?"))
    yield from (Paragraph(pair_sentence(pair)) for pair in pairs)
    yield from map(finding_paragraph, findings_between(claims))
    for claim in claims:
        yield from _one_claim(claim)


def claim_questions(claim: Claim) -> tuple[WordedQuestion, ...]:
    return worded(examine_claim(claim), of_claim=True)


def findings_between(claims: Sequence[Claim]) -> tuple[WordedFinding, ...]:
    return tuple(worded_finding(each, of_claim=True) for each in joint_findings(claims))


def across_claims(
    claims: Sequence[Claim], questions: Sequence[Sequence[WordedQuestion]]
) -> tuple[WordedQuestion, ...]:
    """The five questions once, with the answers and findings of every claim."""

    def joined(asked: Sequence[WordedQuestion]) -> WordedQuestion:
        answers = [question.answer for question in asked]
        named = (f"{claim.name}: {answer}" for claim, answer in zip(claims, answers, strict=True))
        findings = tuple(finding for question in asked for finding in question.findings)
        return replace(
            asked[0], answer=" ".join(named if len(set(answers)) > 1 else answers[:1]), findings=findings
        )

    return tuple(map(joined, zip(*questions, strict=True)))


def open_questions(claim: Claim) -> dict[str, str]:
    """What is left to ask the claim's publisher, by the key that would hold the answer."""
    questions = {
        "scheme": _("How was it counted: pass or partial credit, the mean or the best try?"),
        "benchmark": _("Which benchmark was it, in which version?"),
        "tasks": _("How many tasks were there?"),
        "trials": _("How many tries did each task get?"),
        "built_by": _("Who built the test?"),
        "vendor_built": _("Does its builder or funder sell the tested system?"),
        "judged_by": _("Who judged: code, people, or which model?"),
        "judge_checked": _("Was the judge checked against people?"),
        "tasks_public": _("Can others see the tasks?"),
        "model": _("Which model ran?"),
        "harness": _("In which harness?"),
        "effort": _("At which reasoning effort?"),
        "cost_per_task": _("What did one task cost?"),
        "tasks_from": _("Where do the tasks come from?"),
    }
    return {key: questions[key] for key in claim.open_keys}


def pair_sentence(pair: ClaimPair) -> str:
    """Whether two claims can be compared, and if so, which is ahead."""
    names = listed([quoted(pair.first.name), quoted(pair.second.name)])
    if pair.differ:
        differences = (
            _(
                "{term} ({one} against {other})",
                term=_term_name(key),
                one=_term_value(pair.first, key),
                other=_term_value(pair.second, key),
            )
            for key in pair.differ
        )
        return _(
            "{claims} cannot be compared. They differ in {terms}.", claims=names, terms=listed(differences)
        )
    if (gap := pair.difference) is None:
        return _(
            "It is not known whether {claims} can be compared. Both must state {terms}.",
            claims=names,
            terms=listed(map(_term_name, pair.unstated)),
        )
    figures = {"gap": numbers.points(gap.value, signed=True), "span": numbers.change_interval(gap)}
    if not pair.decided:
        return _(
            "{claims} can be compared. These figures alone cannot tell them apart: "
            "the first minus the second is {gap} (95% interval {span}).",
            claims=names,
            **figures,
        )
    return _(
        "{claims} can be compared. {ahead} is ahead by more than chance: "
        "the first minus the second is {gap} (95% interval {span}).",
        claims=names,
        ahead=quoted((pair.first if gap.value > 0 else pair.second).name),
        **figures,
    )


def _term_name(key: str) -> str:
    """One of the things in which two claims must agree."""
    return {
        "benchmark": _("the benchmark"),
        "split": _("the split"),
        "tasks": _("the number of tasks"),
        "scheme": _("the way of counting"),
        "judged_by": _("the judge"),
        "trials": _("the number of tries"),
    }[key]


def _term_value(claim: Claim, key: str) -> str:
    if key == "judged_by":
        return listed(claim.about.judged_by)
    value = getattr(claim, key)
    return str(value.name if key == "scheme" else value)


def _one_claim(claim: Claim) -> Iterator[Block]:
    score = numbers.percent(claim.score)
    if claim.benchmark:
        score = _("{score} on {benchmark}", score=score, benchmark=claim.benchmark)
    yield Heading(f"{claim.name}: {score}")
    source = [_("Source: {source}", source=claim.source)] if claim.source else []
    yield Paragraph(" ".join([*_uncertainty(claim), *source]))
    yield from numbered_questions(claim_questions(claim))
    if questions := open_questions(claim):
        yield Heading(
            ngettext(
                "{count:,} open question for its publisher",
                "{count:,} open questions for its publisher",
                count=len(questions),
            )
        )
        yield Verbatim("\n".join(f"{question} ({key})" for key, question in questions.items()))


def _uncertainty(claim: Claim) -> Iterator[str]:
    if (figure := claim.figure) is None:
        yield _("Without the number of tasks, nothing says how far off this figure may be.")
        return
    yield ngettext(
        "With {count:,} task, the score on many more like them could be anywhere from {span} (95% interval).",
        "With {count:,} tasks, the score on many more like them could be anywhere from {span} "
        "(95% interval).",
        count=figure.tasks,
        span=numbers.span(figure),
    )
    scheme = claim.scheme
    if scheme and scheme.weighting in ("domain", "weight"):
        yield _("That holds if tasks count equally. Here they do not, so it may be wider.")
    elif claim.trials != 1 or scheme is None or scheme.values != {"pass"}:
        yield _("Repeats or partial credit may narrow that, but only the trials can show it.")
