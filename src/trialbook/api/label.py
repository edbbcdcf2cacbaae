"""`label`: people's verdicts on a book's sample, given one by one or through an exported sheet."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trialbook.book.annotations import AnnotationWriter
from trialbook.book.reading import read_header
from trialbook.book.writing import writing
from trialbook.formats.homes import books_around, is_book_file
from trialbook.grading.judges import question_samples, samples
from trialbook.grading.judges.samples import Ask, Item
from trialbook.records.annotation import ANNOTATIONS_ENDING, Annotation
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice, Plural
from trialbook.records.plain import as_text
from trialbook.records.secrets import Scrubber
from trialbook.records.text import encodable
from trialbook.records.trial import Verdict, is_person
from trialbook.tables.cells import is_unknown, parse_flag
from trialbook.tables.rows import read_rows

_COLUMNS = (
    *("item", "task", "context", "steps", "files", "answer"),
    *("criterion", "met", "scale", "rating", "reason", "key"),
)
#: The most characters in one cell. Excel's own limit is 32,767.
_CELL_SIZE = 32_000
_CUT = "\n[Cut here. `trialbook label` shows all of it.]"


@dataclass(frozen=True, slots=True)
class Labelling:
    book: Path
    #: `human`, or `human:NAME`.
    person: str
    #: Whether the criteria that code decides are left out.
    judged_only: bool = False
    #: Whether all criteria are, so that only the questions of `diagnose --ask` are left.
    questions_only: bool = False

    @staticmethod
    def of(book: Path, name: str | None, judged_only: bool, questions_only: bool = False) -> "Labelling":
        """`book` may also be a log or a table that has a book of annotations."""
        if book.exists() and not is_book_file(book):
            if not (beside := books_around(book.resolve(), {})):
                raise TrialbookError(
                    f"{book}: this is not a book, and no book of annotations lies beside it. "
                    "`trialbook run` writes books, and `trialbook diagnose --ask` asks about logs."
                )
            book = Path(beside[0])
        return Labelling(book, person_named(name), judged_only, questions_only)

    def can_draw(self) -> bool:
        has_asks = question_samples.has_questions(self.book) or samples.has_criteria(self.book, False)
        return has_asks and read_header(self.book).keeps_content

    def draw(self, size: int | None, seed: int | None) -> dict[str | None, tuple[int, int]]:
        """Grows the samples. Returns their sizes and populations by question, and under None for criteria."""
        sizes: dict[str | None, tuple[int, int]] = {}
        if self._has_criteria():
            sizes[None] = samples.draw(self.book, size, seed)
        sizes.update(question_samples.draw(self.book, size, seed).items())
        return sizes

    def items(self, size: int | None = None) -> Iterator[Item]:
        number = 0
        for item in (
            samples.items(self.book, self.person, self.judged_only, size) if self._has_criteria() else ()
        ):
            number = item.number
            yield item
        yield from question_samples.items(self.book, self.person, size, number + 1)

    def paths_to_audit(self) -> list[str]:
        """A book of annotations has no trials of its own, so it is audited with the log that it is about."""
        if not read_header(self.book).only_annotates:
            return [str(self.book)]
        log = str(self.book).removesuffix(ANNOTATIONS_ENDING)
        return [log] if log != str(self.book) and Path(log).exists() else ["LOG", str(self.book)]

    def _has_criteria(self) -> bool:
        """Without questions it is always true, so that `samples` says why there is nothing to label."""
        if question_samples.has_questions(self.book):
            return not self.questions_only and samples.has_criteria(self.book, self.judged_only)
        if self.questions_only:
            raise TrialbookError(
                f"--questions: {self.book} holds no answers of a judge. `trialbook diagnose --ask` gets them."
            )
        return True

    def save(self, ask: Ask, met: bool | int | None, reason: str | None) -> None:
        """`met` is a rating where the criterion has a scale. None takes the label back."""
        self._store([(ask, label_of(ask, met, reason))])

    def save_note(self, item: Item, text: str) -> None:
        with writing(self.book) as book:
            note = Annotation("note", judge=self.person, reason=text.strip())
            AnnotationWriter(book).add_by_id([(item.asks[0].trial_id, note)])

    def count(self, size: int | None = None) -> tuple[int, int]:
        """The sampled trials that the person has labelled in full, and all of them."""
        whole = [item.is_labelled for item in self.items(size)]
        return sum(whole), len(whole)

    def write_sheet(self, path: Path, size: int | None) -> tuple[int, list[Notice]]:
        """A row for each label that the person has yet to give. Returns how many those are."""
        import polars as pl

        from trialbook.formats.table.writer import write_table

        kind = check_new_sheet(path)
        rows = [
            {"item": str(item.number), **texts_of(item), **_cells_of(ask)}
            for item in self.items(size)
            for ask in item.open_asks
        ]
        if not rows:
            raise TrialbookError(
                f"'{self.person}' has labelled the whole sample. A larger --sample adds to it."
            )
        long = [(row, name) for row in rows for name in row if kind == "xlsx" and len(row[name]) > _CELL_SIZE]
        for row, name in long:
            row[name] = row[name][:_CELL_SIZE] + _CUT
        names = [name for name in _COLUMNS if any(name in row for row in rows)]
        filled = [{name: text or None for name, text in row.items()} for row in rows]
        content = io.BytesIO()
        write_table([pl.DataFrame(filled, dict.fromkeys(names, pl.String))], content, kind)
        try:
            with path.open("xb") as file:
                # Without the mark, Excel reads a CSV file in the system's old encoding.
                file.write((codecs.BOM_UTF8 if kind == "csv" else b"") + content.getvalue())
        except OSError as error:
            raise TrialbookError(
                f"{path} cannot be written: {error.strerror}. Choose another place."
            ) from None
        cut = Plural(
            "{count:,} cell had to be cut short. Label those in the terminal, or as CSV.",
            "{count:,} cells had to be cut short. Label those in the terminal, or as CSV.",
            count=len(long),
        )
        return len(rows), [Notice("cells-cut", cut)] if long else []

    def read_sheet(self, path: Path, encoding: str | None = None) -> tuple[int, list[Notice]]:
        """Stores all of the sheet's labels, or none. Returns how many were new or changed."""
        everything = replace(self, judged_only=False, questions_only=False)
        asks = {ask.key: ask for item in everything.items() for ask in item.asks}
        sheet = read_rows(path, _COLUMNS, encoding)
        labels: dict[str, Verdict] = {}
        for line, cells in sheet.rows:
            if (label := _read_label(cells, asks, f"{path}, line {line}")) is None:
                continue
            earlier = labels.setdefault(cells["key"].strip(), label)
            if (earlier.met, earlier.score) != (label.met, label.score):
                differs = "says the opposite" if label.score is None else "has another rating"
                raise TrialbookError(f"{path}, line {line}: an earlier row with this key {differs}.")
        if not labels:
            raise TrialbookError(
                f"{path} holds no labels. Write yes or no in its column 'met', or a number under 'rating'."
            )
        new = [(asks[key], label) for key, label in labels.items() if label != asks[key].label]
        self._store(new)
        return len(new), sheet.notices

    def _store(self, labels: list[tuple[Ask, Verdict]]) -> None:
        with writing(self.book) as book:
            book.add_labels((ask.trial_id, label) for ask, label in labels if ask.sample is None)
            AnnotationWriter(book).add_by_id(
                (ask.trial_id, question_samples.as_annotation(ask, label))
                for ask, label in labels
                if ask.sample is not None
            )


def person_named(name: str | None) -> str:
    name = encodable(name or "").strip() or "human"
    return name if is_person(name) else f"human:{name}"


def check_new_sheet(path: Path) -> str:
    """Returns `csv` or `xlsx`, and raises if the path has another ending or exists."""
    if (kind := path.suffix.lower()[1:]) not in ("csv", "xlsx"):
        raise TrialbookError(f"{path}: a sheet for labels ends in .csv or .xlsx.")
    if path.exists():
        raise TrialbookError(f"{path} exists, and may hold someone's labels. Name a new file.")
    return kind


def texts_of(item: Item) -> dict[str, str]:
    """The task, its context, and the steps, files and answer as a person reads them."""
    _trial, shown = item.read()
    task = shown["task"] or ""
    texts = {"task": task if isinstance(task, str) else "\n".join(map(_line, task))}
    if "context" in shown:
        texts["context"] = "\n".join(f"{key}: {as_text(value)}" for key, value in shown["context"].items())
    if "steps" in shown:
        steps = map(_line, shown["steps"])
        texts["steps"] = "\n".join(f"{at}. {step}" for at, step in enumerate(steps, 1)) or "(none)"
    if "files" in shown:
        files = (f"== {name} ==\n{as_text(content)}" for name, content in shown["files"].items())
        texts["files"] = "\n".join(files) or "(none)"
    return {**texts, "answer": shown["answer"] or ""}


def _line(entry: dict[str, Any]) -> str:
    return "; ".join(f"{key}: {as_text(part)}" for key, part in entry.items())


def _cells_of(ask: Ask) -> dict[str, str]:
    to_fill = {"scale": f"1 to {ask.scale.top}", "rating": ""} if ask.scale else {"met": ""}
    return {"criterion": ask.statement, **to_fill, "reason": "", "key": ask.key}


def label_of(ask: Ask, given: object, reason: str | None) -> Verdict:
    reason = Scrubber().text(reason.strip()) if reason else None
    if given is None:
        return replace(ask.label, met=None, score=None, reason=reason)
    if ask.scale is None:
        return replace(ask.label, met=bool(given), reason=reason)
    if (rating := ask.scale.rating_in(given)) is None:
        raise TrialbookError(f"{given!r} is no rating. Write a whole number from 1 to {ask.scale.top}.")
    decision = ask.scale.decision(rating, reason)
    return replace(ask.label, met=decision.met, score=decision.score, reason=reason)


def _read_label(cells: dict[str, Any], asks: dict[str, Ask], place: str) -> Verdict | None:
    met, rating, reason = (as_text(cells.get(name, "")) for name in ("met", "rating", "reason"))
    if is_unknown(met) and is_unknown(rating):
        return None
    if not isinstance(key := cells.get("key"), str):
        raise TrialbookError(
            f"{place}: this row has no 'key'. Fill in a sheet that `trialbook label --export` wrote. "
            "A label table of your own goes to `trialbook judges` beside the book."
        )
    if key.strip() not in asks:
        raise TrialbookError(
            f"{place}: the key '{key}' is not in this book's sample. The sheet is of another book, or the "
            "criterion has been reworded since. Name the right book, or delete the row."
        )
    ask = asks[key.strip()]
    if ask.scale and not is_unknown(met):
        raise TrialbookError(
            f"{place}: this criterion is rated. Write 1 to {ask.scale.top} under 'rating', and empty 'met'."
        )
    if not ask.scale and not is_unknown(rating):
        raise TrialbookError(f"{place}: this criterion has no scale. Write yes or no under 'met' alone.")
    try:
        return label_of(ask, rating if ask.scale else parse_flag(met), reason)
    except TrialbookError as error:
        raise TrialbookError(f"{place}: {error}") from None
    except ValueError as error:
        raise TrialbookError(f"{place}: under 'met', {error}. Write yes or no, or leave it empty.") from None
