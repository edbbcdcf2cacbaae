"""Finds each cell's number format in an xlsx file. The library that reads the values does not give it."""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

#: The formats that a file names by number alone. The others depend on the reader's country.
_BUILT_IN = {
    "0": "General",
    "1": "0",
    "2": "0.00",
    "3": "#,##0",
    "4": "#,##0.00",
    "9": "0%",
    "10": "0.00%",
    "15": "d-mmm-yy",
    "16": "d-mmm",
    "17": "mmm-yy",
    "18": "h:mm AM/PM",
    "19": "h:mm:ss AM/PM",
    "20": "h:mm",
    "21": "h:mm:ss",
    "37": "#,##0;(#,##0)",
    "38": "#,##0;(#,##0)",
    "39": "#,##0.00;(#,##0.00)",
    "40": "#,##0.00;(#,##0.00)",
    "45": "mm:ss",
    "49": "@",
}
_STYLED_NUMBER = re.compile(
    rb'<(?:\w+:)?c (?=[^>]*\br="([A-Z]+)(\d+)")(?=[^>]*\bs="(\d+)")(?![^>]*\bt="[^nd])'
)


def number_formats(data: bytes, title: str) -> dict[tuple[int, int], str]:
    """The format of each number or date that has one, by line and column from 0. Empty text if unknown."""
    if not data.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/styles.xml" not in archive.NameToInfo or not (styles := _styles(archive)):
            return {}
        sheet = archive.read(_sheet_path(archive, title))
    cells = (found.groups() for found in _STYLED_NUMBER.finditer(sheet))
    return {(int(line), _column(name)): styles[int(at)] for name, line, at in cells if int(at) in styles}


def _styles(archive: zipfile.ZipFile) -> dict[int, str]:
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = {each.get("numFmtId"): each.get("formatCode", "") for each in root.iterfind("{*}numFmts/{*}numFmt")}
    ids = (each.get("numFmtId", "0") for each in root.iterfind("{*}cellXfs/{*}xf"))
    codes = (own.get(key, _BUILT_IN.get(key, "")) for key in ids)
    return {at: code for at, code in enumerate(codes) if code.lower() not in ("general", "@")}


def _sheet_path(archive: zipfile.ZipFile, title: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    links = {
        sheet.get("name"): link for sheet in sheets for key, link in sheet.items() if key.endswith("}id")
    }
    parts = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {part.get("Id"): part.get("Target", "") for part in parts}
    return posixpath.normpath(posixpath.join("xl", targets[links[title]])).lstrip("/")


def _column(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
