import csv
import io
import random

import pytest

from trialbook.records.errors import TrialbookError
from trialbook.tables.delimited import read_delimited

PIECES = ["a", "é", " ", " ", ",", ",", '"', '""', '"x"', '"x,\ny"', '"\r"', "\n", "\n", "\r\n", "\r"]
HEADER = ["id", "prompt", "expect", "tags"]


def by_the_standard_library(text):
    """Each filled row with its line, or None if the text is to be refused."""
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[4:]):
                return None
            if any(cell.strip() for cell in cells):
                rows.append((line, tuple(cell or None for cell in [*cells, "", "", ""][:4])))
            line = reader.line_num + 1
    except csv.Error:
        return None
    return rows[1:]


def test_cells_and_lines_agree_with_the_standard_library(monkeypatch):
    monkeypatch.setattr("trialbook.tables.delimited._SEARCH_SIZE", 3)
    dice, read = random.Random(0), 0
    for _ in range(300):
        text = ",".join(HEADER) + "\n" + "".join(dice.choices(PIECES, k=dice.randrange(12)))
        if (expected := by_the_standard_library(text)) is None:
            with pytest.raises(TrialbookError, match=r"t, line \d"):
                read_delimited(text.encode(), HEADER, "t")
        else:
            grid, read = read_delimited(text.encode(), HEADER, "t"), read + 1
            assert list(zip(grid.lines, grid.frame.rows(), strict=True)) == expected, repr(text)
    assert read > 100


@pytest.mark.parametrize(
    ("rest", "codes"), [("b", ["cut-off-line"]), ('"b\nc"', ["cut-off-line"]), ("b,", []), ("b\n", [])]
)
def test_a_short_last_row_with_no_line_end_may_be_cut_off(rest, codes):
    grid = read_delimited(f"id,prompt\na,x\n{rest}".encode(), HEADER, "t")
    assert [notice.code for notice in grid.notices] == codes
