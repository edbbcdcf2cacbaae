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
    label: Annotated[
        bool, typer.Option("--label", help="Label trials in the page. The printed address lets you write.")
    ] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="With --label, label as human:NAME.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The book for labels on logs. Default: PATH.annotations.db."),
    ] = None,
    system: SystemsFlag = None,
    scheme: SchemeFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
) -> None:
    """Browse trials: filter, search, and read two side by side. Their runs may still be going.

    Without --label it only reads. It answers only on this machine, until Ctrl-C. A folder of books opens at
    its newest.

    \b
    Example:
      trialbook view runs/first.db
    """
    import asyncio
    from contextlib import closing, suppress

    from trialbook.api.ask import annotation_book
    from trialbook.api.label import person_named
    from trialbook.viewer.labeller import Labeller
    from trialbook.viewer.library import Library
    from trialbook.viewer.server import serving
    from trialbook.viewer.sources import Wanted

    if name is not None and not label:
        raise TrialbookError("--name says who labels. Add --label, or drop it.")
    labeller = Labeller(person_named(name)) if label else None
    if not paths and not Path("runs").exists():
        raise TrialbookError("runs: there is no such book. `trialbook run` and `trialbook demo` write one.")
    paths = [path.expanduser() for path in paths or [Path("runs")]]
    with source.options() as reading:
        # A stray file among the books must not keep the newest run from being watched.
        reading["skip_bad"] = source.skip_bad or (len(paths) == 1 and _holds_books(paths[0]))
        sources = paths if save is None else [*paths, annotation_book(save, create=label)]
        library = Library(Wanted(sources, reading, counting.choices(), system, scheme))

    async def serve() -> None:
        async with serving(library, port, labeller) as address:
            say(_("Serving {book} until Ctrl-C, at", book=", ".join(map(str, paths))))
            print(f"{address}label?token={labeller.token}" if labeller else address, flush=True)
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
