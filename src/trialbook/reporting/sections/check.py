"""The page of `check`, and the same conditions as JUnit XML, which CI services show as tests."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trialbook.analysis.checks import Condition
from trialbook.analysis.figures import Unit
from trialbook.records.text import printable
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, table
from trialbook.reporting.translation import (
    ENGLISH,
    _,
    format_number,
    ngettext,
    pgettext,
    translate,
    using_language,
)


def check_page(conditions: Sequence[Condition]) -> Iterator[Block]:
    if failed := sum(not condition.passed for condition in conditions):
        title = ngettext(
            "Check failed: {failed:,} of {count:,} condition not met",
            "Check failed: {failed:,} of {count:,} conditions not met",
            count=len(conditions),
            failed=failed,
        )
    else:
        title = ngettext(
            "Check passed: {count:,} condition met",
            "Check passed: {count:,} conditions met",
            count=len(conditions),
        )
    yield Heading(title)
    rows = [
        [
            pgettext("condition", "pass") if each.passed else pgettext("condition", "FAIL"),
            pgettext("systems", "all") if each.kind in ("finished", "unbiased") else each.system,
            _requirement(each),
            _observation(each),
        ]
        for each in conditions
    ]
    yield table(["", _("System"), _("Condition"), pgettext("condition", "Found")], rows, text=(1, 2, 3))


def junit(conditions: Sequence[Condition]) -> str:
    """A CI service follows a test from run to run by its name, so the names are English in every language."""
    failures = sum(not condition.passed for condition in conditions)
    counts = {
        "name": "trialbook check",
        "tests": str(len(conditions)),
        "failures": str(failures),
        "errors": "0",
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts)
    for condition in conditions:
        with using_language(ENGLISH):
            name = _requirement(condition)
        case = SubElement(suite, "testcase", classname=_for_xml(condition.system), name=_for_xml(name))
        found = _for_xml(_observation(condition))
        if not condition.passed:
            failure = SubElement(case, "failure", message=found, type=condition.kind)
            failure.text = _for_xml(translate(condition.problem or found))
        SubElement(case, "system-out").text = found
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _for_xml(text: str) -> str:
    """XML forbids control characters, U+FFFE and U+FFFF, even as character references."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def _requirement(condition: Condition) -> str:
    """What the condition asks. It names a test in CI, so it holds nothing that changes from run to run."""
    metric, limit, unit = condition.metric, condition.limit, condition.unit
    if condition.kind == "finished":
        return _("the run is finished") if metric == "run" else _("the baseline is finished")
    if condition.kind == "unbiased":
        return _("the run is no biased subset") if metric == "run" else _("the baseline is no biased subset")
    if condition.kind == "steps_seen":
        return _("checks of steps saw the steps")
    if limit is None:
        return _("{metric} not shown worse than the baseline", metric=metric)
    match condition.kind:
        case "no_regression":
            margin = _limit(limit, unit)
            if unit == "rate":
                margin = _("{size} points", size=format_number(100 * limit, "g"))
            return _("{metric} shown within {margin} of the baseline", metric=metric, margin=margin)
        case "min":
            return f"{metric} ≥ {_limit(limit, unit)}"
        case "min_low":
            return _("{metric} lower bound ≥ {limit}", metric=metric, limit=_limit(limit, unit))
        case "max_cost":
            return _("total cost ≤ {limit}", limit=_limit(limit, unit))
    return f"{metric} ≤ {_limit(limit, unit)}"


def _limit(limit: float, unit: Unit) -> str:
    """The limit with the digits that the user gave."""
    if unit == "rate":
        return _("{amount}%", amount=format_number(100 * limit, "g"))
    amount = format_number(limit, "g")
    return {"usd": _("${amount}", amount=amount), "seconds": f"{amount} s"}.get(unit, amount)


def _observation(condition: Condition) -> str:
    """What was found. For an incomplete run, the notes under the table give the details."""
    if condition.kind == "finished":
        return _("some trials are missing")
    if condition.kind == "unbiased":
        return _("it holds only earlier failures")
    if condition.problem or (figure := condition.figure) is None:
        return _("unknown: {reason}", reason=condition.problem)
    if condition.kind == "no_regression":
        value = f"{numbers.change(figure.value, figure.unit)} ({numbers.change_interval(figure)})"
    else:
        value = str(numbers.figure_cell(figure))
    return ngettext(
        "{value} on {count:,} task", "{value} on {count:,} tasks", count=figure.tasks, value=value
    )
