import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from trialbook.cli.output import Exit, say, warn
from trialbook.records.errors import TrialbookError
from trialbook.records.text import counted, printable

if TYPE_CHECKING:
    from trialbook.api.label import Labelling
    from trialbook.grading.judges.samples import Item
    from trialbook.grading.scores import Scale

_KEYS = "y = true, n = false, s = skip, b = back, q = quit. A reason may follow y or n."
_RATING_KEYS = "1 = not at all, {top} = fully, s = skip, b = back, q = quit. A reason may follow the number."
_WORDS = {word: word[0] for word in ("yes", "no", "skip", "back", "quit", *"ynsbq")}


def command(
    book: Annotated[
        Path,
        Argument(
            metavar="BOOK", help="The book whose trials to label, or a log that `diagnose --ask` has read."
        ),
    ],
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="Trials in the sample. Default: as before, or 30.")
    ] = None,
    seed: Annotated[
        int | None,
        Option(metavar="N", min=0, max=2**62, help="The seed of a new draw. Default: a random one."),
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Label as the judge human:NAME.")
    ] = None,
    judged_only: Annotated[
        bool, Option("--judged-only", help="Leave out the criteria that code decides.")
    ] = False,
    questions: Annotated[
        bool, Option("--questions", help="Label only the questions of `diagnose --ask`, and no criteria.")
    ] = False,
    out: Annotated[
        Path | None, Option("--export", "-o", metavar="FILE", help="Write a CSV or xlsx sheet to fill in.")
    ] = None,
    back: Annotated[Path | None, Option("--import", metavar="FILE", help="Store a filled-in sheet.")] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="With --import, the sheet's encoding.")
    ] = None,
) -> None:
    """Label a random sample of a book's trials yourself, blind to their systems and verdicts.

    Each label is saved at once, and the same command goes on where you stopped.

    \b
    Example:
      trialbook label runs/first.db --sample 50
    """
    from trialbook.api.label import Labelling, check_new_sheet

    labelling = Labelling.of(book, name, judged_only, questions)
    if back:
        if out or sample or seed is not None:
            raise TrialbookError(
                "--import stores a sheet and draws nothing. Drop --export, --sample and --seed."
            )
        count, notices = labelling.read_sheet(back, encoding)
        warn(notices)
        say(f"Stored {counted(count, 'new label')} from {back}.")
        _say_standing(labelling, None)
        return
    if out:
        check_new_sheet(out)
    sizes = labelling.draw(sample, seed)
    for question, (size, population) in sizes.items():
        whose = "" if question is None else f" for '{question}'"
        say(f"The sample{whose} is {size:,} of {counted(population, 'trial')}, drawn at random.")
    size = max(size for size, _ in sizes.values())
    if out:
        count, notices = labelling.write_sheet(out, size)
        warn(notices)
        again = ["trialbook", "label", str(book), "--import", str(out), *(["--name", name] if name else [])]
        scales = {ask.scale is not None for item in labelling.items(size) for ask in item.open_asks}
        how = " and ".join(
            "a number under 'rating'" if is_rated else "yes or no under 'met'" for is_rated in sorted(scales)
        )
        say(f"Wrote {counted(count, 'row')} to {out}. Put {how}, then: {shlex.join(again)}")
        return
    try:
        _ask_all(labelling, size)
    except KeyboardInterrupt:
        say("\nInterrupted. Your labels are saved.")
        sys.exit(Exit.INTERRUPTED)
    _say_standing(labelling, size)


def _ask_all(labelling: "Labelling", size: int) -> None:
    items = list(labelling.items(size))
    asks = [(item, ask) for item in items for ask in item.open_asks]
    for keys in dict.fromkeys(_keys(ask.scale) for _, ask in asks):
        print(keys)
    at, on_screen = 0, None
    while at < len(asks):
        item, ask = asks[at]
        if item is not on_screen:
            _show(on_screen := item, len(items))
        print(printable(f"\n{'Criterion' if ask.sample is None else 'Question'}: {ask.statement}"))
        choice, reason = _answer(ask.scale)
        if choice == "q":
            return
        if not isinstance(choice, str):
            labelling.save(ask, choice, reason)
        at = max(at - 1, 0) if choice == "b" else at + 1


def _show(item: "Item", size: int) -> None:
    from trialbook.api.label import texts_of

    print(f"\n=== Trial {item.number:,} of {size:,} ===")
    for title, text in texts_of(item).items():
        # Behind a bar, an agent's text cannot pass for ours.
        print(f"{title.capitalize()}:", *(f"  | {line}" for line in printable(text).split("\n")), sep="\n")


def _keys(scale: "Scale | None") -> str:
    return _RATING_KEYS.format(top=scale.top) if scale else _KEYS


def _answer(scale: "Scale | None") -> tuple[bool | int | str, str]:
    """A verdict, a rating or the letter of a command, and the reason."""
    question = f"How far does it hold? [1-{scale.top}" if scale else "Is it true of this trial? [y/n"
    while True:
        try:
            word, _, reason = input(f"{question}/s/b/q] ").strip().partition(" ")
        except EOFError:
            print()
            return "q", ""
        choice = _WORDS.get(word := word.lower().rstrip(",.:"))
        if choice in ("s", "b", "q"):
            return choice, reason
        if scale and (rating := scale.rating_in(word)):
            return rating, reason
        if choice and not scale:
            return choice == "y", reason
        print(_keys(scale))


def _say_standing(labelling: "Labelling", size: int | None) -> None:
    done, planned = labelling.count(size)
    say(f"'{labelling.person}' has labelled {done:,} of {counted(planned, 'sampled trial')} in full.")
    if done:
        say(f"To audit the judges: {shlex.join(['trialbook', 'judges', *labelling.paths_to_audit()])}")
