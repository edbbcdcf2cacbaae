"""What `--resume` does where its book was never made, or may be one that this version cannot read."""

from contextlib import suppress
from pathlib import Path

from trialbook.book.layout import FORMAT_VERSION
from trialbook.book.reading import is_book, read_finished, read_header, read_plan
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice


def never_begun(book: Path, name: str) -> Notice:
    """A run that was killed as it started has left no book, and resuming it is starting it.

    A misspelt name looks the same, and would run every trial again. An unfinished book nearby gives it away.
    """
    for other in sorted(book.parent.glob("*.db")):
        if _is_unfinished(other, name):
            raise TrialbookError(
                f"{book}: there is no such book, but {other} is an unfinished run of '{name}'. "
                "Name that one, or start a new run without --resume."
            )
    return Notice("new-book", f"There was no {book} to resume, so the run starts from the beginning.")


def refuse_later_formats(folder: Path) -> None:
    """Such a book may be the suite's latest, and then an older one must not be resumed in its place."""
    for book in sorted(folder.glob("*.db")):
        with suppress(OSError), book.open("rb") as file:
            head = file.read(100)
            if is_book(head) and int.from_bytes(head[60:64], "big") > FORMAT_VERSION:
                read_header(book)  # It words the refusal.


def _is_unfinished(book: Path, name: str) -> bool:
    with suppress(TrialbookError):
        header = read_header(book)
        return header.name == name and len(read_finished(book)) < header.trials * len(read_plan(book))
    return False
