"""`report`: everything about a set of trials, on one page."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Unpack

from trialbook.api.counting import Counting
from trialbook.api.load import Data, ReadOptions, StrPath
from trialbook.api.report_contents import Request, gather
from trialbook.api.schemes import SchemeName
from trialbook.api.score import Score
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.reporting.contents import Contents
from trialbook.reporting.report import html_report, markdown_summary
from trialbook.reporting.translation import current_language, find_language, using_language

_HTML, _MARKDOWN = (".html", ".htm"), (".md", ".markdown")


@dataclass(frozen=True, repr=False)
class Report:
    """A report, which shows itself in a notebook. `score` holds the figures of its leaderboard."""

    score: Score
    warnings: tuple[Notice, ...]
    _contents: Contents
    _language: str

    def to_html(self, lang: str | None = None) -> str:
        """The whole page, by default in the language that the report was made in."""
        with using_language(lang or self._language):
            return html_report(self._contents, self.score.to_dict())

    def to_markdown(self, lang: str | None = None) -> str:
        """A summary for a pull request."""
        with using_language(lang or self._language):
            return markdown_summary(self._contents)

    def __repr__(self) -> str:
        return f"<Report {self._contents.title!r}>"

    def _repr_html_(self) -> str:
        # A frame is used so that the page's styles and the notebook's stay apart.
        return f'<iframe style="width:100%;height:80vh;border:0" srcdoc="{escape(self.to_html())}"></iframe>'


def report(
    data: Data,
    output: StrPath | None = None,
    *,
    lang: str | None = None,
    title: str | None = None,
    about: StrPath | Mapping[str, Any] | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    reading: ReadOptions | None = None,
    **counting: Unpack[Counting],
) -> Report:
    """Make the report, and write it if there is an `output`.

    Args:
        data: Anything that `score` takes. Steps and answers are read from files, so give paths or a run.
        output: A `.html` file for the whole page, or a `.md` file for a summary. It is replaced if it exists.
        lang: `en`, which is the default, or `de`.
        title: By default the name of the suite, or of the file or folder.
        about: As for `audit`: what the trials cannot say, as a mapping or a YAML file.
        reading: The keywords of `load`.
    """
    language = find_language(lang or current_language())
    path = None if output is None else _checked(Path(output).expanduser())
    systems = [system] if isinstance(system, str) else list(system or ())
    made = Report(*gather(Request(data, title, about, scheme, systems, reading or {}, counting)), language)
    if path:
        _write(path, made.to_html() if path.suffix.lower() in _HTML else made.to_markdown())
    return made


def _checked(path: Path) -> Path:
    if path.is_dir():
        raise TrialbookError(f"{path} is a folder. Name a file in it, such as {path / 'report.html'}.")
    if path.suffix.lower() not in (*_HTML, *_MARKDOWN):
        advice = " For a PDF, print the page from a browser." if path.suffix.lower() == ".pdf" else ""
        raise TrialbookError(f"{path}: a report's name ends in .html, or in .md for a summary.{advice}")
    return path


def _write(path: Path, text: str) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise TrialbookError(f"Cannot write {path}: {error.strerror}. Give another file with -o.") from None
