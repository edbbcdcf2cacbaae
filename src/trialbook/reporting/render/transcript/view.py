"""Fits one trial into the room that a page has for it, and renders it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from trialbook.records.annotation import Annotation
from trialbook.records.timeline import timeline
from trialbook.records.trial import Trial
from trialbook.reporting.render.html import render
from trialbook.reporting.render.transcript.findings import Findings, findings_of
from trialbook.reporting.render.transcript.texts import SENTENCES, File, Text, TextWriter
from trialbook.reporting.render.transcript.turns import Conversation, Turn
from trialbook.reporting.terms import fault_name
from trialbook.reporting.translation import _

#: What a turn's markup takes, in characters, beside its texts.
_TURN_COST = 200
_DETAILS = ("model", "harness", "effort", "domain", "split", "cluster", "tags", "unkept")


@dataclass(frozen=True, slots=True)
class Room:
    """How much of a trial a page holds."""

    #: Characters of all texts together. The longest texts are cut first.
    characters: int
    #: One text is cut to no less than `least` characters, and has at most `most`.
    least: int
    most: int
    #: The length of each list, such as the verdicts. With None, lists and the transcript leave nothing out.
    items: int | None = None
    #: Bytes of images, where they must be embedded.
    pictures: int = 0


IN_VIEWER = Room(characters=1_500_000, least=600, most=100_000)


class TrialView:
    """One trial, ready for the template.

    Args:
        failed: Whether the trial failed, and so has a cause.
        signs: Signs that take its system's other trials to tell, each with the entry that shows it.
        words: The words of a search, as `words_of` gives them.
        link: Gives the address of a whole text or file from its key. See `recorded`.
        prefix: Goes before each id, where a page has several trials.
        blind: Shows only what a person who labels the trial may know.
    """

    def __init__(
        self,
        trial: Trial,
        *,
        failed: bool = False,
        annotations: Sequence[Annotation] = (),
        signs: Mapping[str, int | None] | None = None,
        room: Room = IN_VIEWER,
        words: Sequence[str] = (),
        link: Callable[[str], str] | None = None,
        prefix: str = "",
        blind: bool = False,
    ) -> None:
        self.prefix, self.room = prefix, room
        self.entries = timeline(trial)
        self.conversation = Conversation(trial, self.entries, blind)
        self.findings = (
            Findings() if blind else findings_of(trial, self.entries, failed, annotations, signs or {})
        )
        self.files = [File(f"file-{at}", *each) for at, each in enumerate(trial.files.items())]
        about = (
            (_("Context"), "context", trial.context),
            (_("Details"), "details", {} if blind else _details(trial)),
        )
        self.about = [(title, Text.of(key, value)) for title, key, value in about if value]
        outputs = (
            (_("Traceback"), "traceback", trial.traceback),
            (_("Standard error"), "stderr", trial.stderr),
            *(
                (_("Output of {grader}", grader=score.name), f"score-{at}-out", score.output)
                for at, score in enumerate(trial.logged_scores)
            ),
        )
        self.outputs = [(title, Text(key, text)) for title, key, text in outputs if text and not blind]
        self.faults = [
            (fault_name(fault.kind), fault.reached_agent, Text(f"fault-{at}", fault.detail, SENTENCES))
            for at, fault in enumerate(() if blind else trial.fault_log)
        ]
        most = _fair_share([len(text.text) for text in self._texts()], room)
        self.turns = self._fitting(most)
        self.numbers = {turn.number for turn in self.turns}
        self.writer = TextWriter(most, words, link, room.pictures)

    def html(self, beside: Markup | None = None) -> Markup:
        """`beside` is put at the top of the side column, as a form for labels is."""
        return Markup(render("transcript_trial.html", view=self, beside=beside))

    def recorded(self, key: str) -> File | Text | None:
        """The whole of what a link names."""
        files = [*self.files, *(file for turn in self.conversation.turns for file in turn.files)]
        parts: Iterable[File | Text] = itertools.chain(files, self._texts())
        return next((part for part in parts if part.key == key), None)

    def first(self, items: Sequence[Any]) -> tuple[Sequence[Any], int]:
        """The items that there is room for, and the number of the others."""
        return (shown := items[: self.room.items]), len(items) - len(shown)

    @property
    def verdicts(self) -> Sequence[Any]:
        """The task's own order keeps two trials comparable, but a cut must not hide what failed."""
        every = self.findings.verdicts
        return sorted(every, key=lambda each: each[0].mark == "pass") if self.first(every)[1] else every

    def with_gaps(self) -> Iterator[Turn | int]:
        """The turns that are shown, and between them the number of those that are not."""
        for is_shown, group in itertools.groupby(self.conversation.turns, set(self.turns).__contains__):
            turns = list(group)
            yield from turns if is_shown else [len(turns)]

    def _texts(self) -> Iterator[Text]:
        yield from (text for turn in self.conversation.turns for text in turn.texts())
        yield from self.findings.texts()
        yield from filter(None, (file.text for file in self.first(self.files)[0]))
        yield from (text for _title, text in (*self.outputs, *self.about))
        yield from (detail for _kind, _reached_agent, detail in self.faults)

    def _fitting(self, most: int) -> list[Turn]:
        """Turns are left out from the middle, because how a trial ended says as much as how it began."""
        turns = self.conversation.turns
        if self.room.items is None:
            return turns
        named = {*self.findings.flags, *self.findings.wrong}
        ranks = {
            turn: (turn.number not in named, min(at, len(turns) - 1 - at)) for at, turn in enumerate(turns)
        }
        kept, left = set(), self.room.characters + _TURN_COST * 4 * self.room.items
        for turn in sorted(turns, key=ranks.__getitem__):
            left -= _TURN_COST + sum(min(len(text.text), most) for text in turn.texts())
            if left < 0:
                break
            kept.add(turn)
        return [turn for turn in turns if turn in kept]


def _details(trial: Trial) -> dict[str, Any]:
    """The trial's columns, under the names that `--by` and `--where` take."""
    own = {name: getattr(trial, name) for name in _DETAILS}
    return {name: value for name, value in (own | trial.columns).items() if value}


def _fair_share(lengths: list[int], room: Room) -> int:
    """The greatest length to which every text can be cut so that all of them fit."""
    left = room.characters
    for at, length in enumerate(sorted(lengths)):
        if length > (share := left // (len(lengths) - at)):
            return max(room.least, min(share, room.most))
        left -= length
    return room.most


def embedded(trial: Trial, prefix: str, size: int, pictures: int) -> Markup:
    """A failed trial for a page with no server, in `size` bytes beside those of its images.

    How far markup swells a text is known only once it is rendered, so the room shrinks until the result fits.
    """
    room = Room(characters=size // 3, least=1_500, most=20_000, items=30, pictures=pictures)
    while True:
        view = TrialView(trial, failed=True, room=room, prefix=prefix)
        page = view.html()
        over = (len(page.encode()) - view.writer.embedded) / size
        if over <= 1 or not room.items:
            return page
        share = min(0.9 / over, 0.7)
        limits = (int(each * share) for each in (room.characters, room.least, room.most, room.items))
        room = Room(*limits, pictures=pictures)  # type: ignore[misc]
