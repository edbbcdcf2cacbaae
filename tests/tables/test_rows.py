import subprocess
import sys

import openpyxl
import pytest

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


def test_utf8_with_a_stray_byte_is_not_taken_for_another_encoding(tmp_path):
    (path := tmp_path / "tasks.csv").write_bytes("id,prompt\na,café\n".encode() + b"b,caf\xe9\n")
    with pytest.raises(TrialbookError, match="line 3"):
        read_rows(path, KNOWN)


def test_plain_files_import_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("id,prompt\na,b\n")
    (tmp_path / "a.jsonl").write_text('{"id": "a"}\n')
    code = (
        "import sys, pathlib; from trialbook.tables.rows import read_rows\n"
        "for name in ('a.csv', 'a.jsonl'): read_rows(pathlib.Path(name), ['id'])\n"
        "print({'polars', 'numpy', 'fastexcel', 'charset_normalizer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


def test_error_cells_and_uncalculated_formulas_are_reported(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "expect"], ["a", "#DIV/0!"], ["b", "=1+1"]):
        book.active.append(row)
    book.save(tmp_path / "tasks.xlsx")
    (notice,) = read_rows(tmp_path / "tasks.xlsx", KNOWN).notices
    assert "2 cells, such as B2" in notice.message
