"""Writes a check's conditions as JUnit XML, which CI services show as tests."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trialbook.analysis.checks import Condition
from trialbook.records.text import printable
from trialbook.reporting.sections.check import demand, finding


def junit(conditions: Sequence[Condition]) -> str:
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
        case = SubElement(
            suite, "testcase", classname=_legal(condition.system), name=_legal(demand(condition))
        )
        found = _legal(finding(condition))
        if not condition.passed:
            SubElement(case, "failure", message=found, type=condition.kind).text = _legal(
                condition.problem or found
            )
        SubElement(case, "system-out").text = found
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _legal(text: str) -> str:
    """XML forbids control characters and two others, even as references."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
