"""Reads the examples out of the manual."""

import re

from tests.conftest import ROOT


def blocks(page, language):
    """`page` is a path from the project's root."""
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return found
