from pathlib import Path
from typing import Annotated

import typer

from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag
from trialbook.cli.output import say
from trialbook.cli.sources import SourceFlags
from trialbook.records.errors import TrialbookError
from trialbook.reporting.translation import _


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="Books, tables, other tools' logs, or folders and archives of them. By default `runs`.",
            readable=False,
            show_default=False,
        ),
    ] = None,
    *,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="By default any free port.", show_default=False)
    ] = 0,
    system: SystemsFlag = None,
    scheme: SchemeFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
) -> None:
    """Browse trials: filter, search, and read two side by side. Their runs may still be going.

    It only reads, and answers only on this machine. A folder of books opens at its newest. Ctrl-C ends it.

    \b
    Example:
      trialbook view runs/first.db
    """
    import asyncio
    from contextlib import closing, suppress

    from trialbook.viewer.library import Library
    from trialbook.viewer.server import serving
    from trialbook.viewer.sources import Wanted

    if not paths and not Path("runs").exists():
        raise TrialbookError("runs: there is no such book. `trialbook run` and `trialbook demo` write one.")
    paths = [path.expanduser() for path in paths or [Path("runs")]]
    with source.options() as reading:
        # A stray file among the books must not keep the newest run from being watched.
        reading["skip_bad"] = source.skip_bad or (len(paths) == 1 and _holds_books(paths[0]))
        library = Library(Wanted(paths, reading, counting.choices(), system, scheme))

    async def serve() -> None:
        async with serving(library, port) as address:
            say(_("Serving {book} until Ctrl-C, at", book=", ".join(map(str, paths))))
            print(address, flush=True)
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt), closing(library):
        asyncio.run(serve())


def _holds_books(folder: Path) -> bool:
    """A book that cannot be opened is an error, since it may be the newest."""
    from trialbook.book.reading import read_header
    from trialbook.records.book_files import is_book

    def holds_book(file: Path) -> bool:
        with file.open("rb") as opened:
            return is_book(opened.read(100))

    try:
        books = [file for file in folder.glob("*") if file.is_file() and holds_book(file)]
    except OSError as error:
        raise TrialbookError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return False in {read_header(book).only_annotates for book in books}
