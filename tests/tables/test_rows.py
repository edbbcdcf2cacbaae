import subprocess
import sys
import zipfile

import openpyxl
import pytest
import xlsxwriter

from trialbook.records.errors import TrialbookError
from trialbook.tables.rows import read_rows

KNOWN = ("id", "prompt", "expect")


def test_csv_cells_stay_as_typed_with_their_lines(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_bytes('My tasks\n\nID;Prompt;Expect\n007;"Two\nlines; “é”";1,50\nb;Hi;\n'.encode("cp1252"))
    assert read_rows(path, KNOWN).rows == [
        (4, {"id": "007", "prompt": "Two\nlines; “é”", "expect": "1,50"}),
        (6, {"id": "b", "prompt": "Hi"}),
    ]


def test_xlsx_cells_are_text_with_their_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        [],
        [None, "id", "prompt", "expect"],
        [None, "007", "a", 42],
        [None, 8, "b", 0.1234567890123],
    ):
        book.active.append(row)
    book.save(tmp_path / "tasks.xlsx")
    assert read_rows(tmp_path / "tasks.xlsx", KNOWN).rows == [
        (3, {"id": "007", "prompt": "a", "expect": "42"}),
        (4, {"id": "8", "prompt": "b", "expect": "0.1234567890123"}),
    ]


def test_jsonl_values_keep_their_types(tmp_path):
    path = tmp_path / "tasks.jsonl"
    path.write_text('{"ID": 1, "Context": {"Order No": [2]}, "expect": null}\n\n{"id": "b", "pro')
    found = read_rows(path, KNOWN)
    assert found.rows == [(1, {"id": 1, "context": {"Order No": [2]}})]
    assert [notice.code for notice in found.notices] == ["cut-off-line"]


def test_utf8_with_a_stray_byte_gets_a_notice_or_its_line(tmp_path):
    (path := tmp_path / "tasks.csv").write_bytes("id,prompt\na,café\n".encode() + b"b,caf\xe9\n")
    assert [notice.code for notice in read_rows(path, KNOWN).notices] == ["encoding"]
    with pytest.raises(TrialbookError, match="line 3"):
        read_rows(path, KNOWN, "utf-8")


def test_json_lines_import_nothing_heavy(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": "a"}\n')
    code = (
        "import sys, pathlib; from trialbook.tables.rows import read_rows\n"
        "read_rows(pathlib.Path('a.jsonl'), ['id'])\n"
        "print({'polars', 'numpy', 'fastexcel', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


def test_error_cells_and_uncalculated_formulas_are_reported(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "expect"], ["a", "#DIV/0!"], ["b", "=1+1"]):
        book.active.append(row)
    book.save(tmp_path / "tasks.xlsx")
    (notice,) = read_rows(tmp_path / "tasks.xlsx", KNOWN).notices
    assert "2 cells, such as B2" in notice.message


def test_a_formulas_saved_result_is_read_in_its_format(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "tasks.xlsx") as book:
        sheet, cents = book.add_worksheet(), book.add_format({"num_format": "0.00"})
        sheet.write_row(0, 0, ["id", "expect"])
        sheet.write_formula(1, 0, '="a"', cents, "a")
        sheet.write_formula(1, 1, "=1+1", cents, 2)
    found = read_rows(path, KNOWN)
    assert (found.rows, found.notices) == ([(2, {"id": "a", "expect": "2.00"})], [])


def edited_workbook(path, member, old, new):
    """A workbook whose `expect` is a formula, with one change to its XML."""
    with xlsxwriter.Workbook(whole := path.with_suffix(".zip")) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "expect"])
        sheet.write(1, 0, "a")
        sheet.write_formula(1, 1, '="x"', None, "x")
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as out:
        assert old in source.read(member)
        for name in source.namelist():
            out.writestr(name, source.read(name).replace(old, new) if name == member else source.read(name))
    return path


def test_a_formula_whose_result_is_empty_text_is_no_error(tmp_path):
    found = read_rows(
        edited_workbook(tmp_path / "t.xlsx", "xl/worksheets/sheet1.xml", b"<v>x</v>", b"<v></v>"), KNOWN
    )
    assert (found.rows, found.notices) == ([(2, {"id": "a"})], [])


def test_values_are_read_with_a_notice_if_the_styles_cannot_be(tmp_path):
    found = read_rows(edited_workbook(tmp_path / "t.xlsx", "xl/styles.xml", b"gray125", b"unheard-of"), KNOWN)
    assert found.rows == [(2, {"id": "a", "expect": "x"})]
    assert [notice.code for notice in found.notices] == ["cell-formats"]
