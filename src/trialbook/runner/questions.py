"""Asks a judge questions about trials, and stores each answer as it comes."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.book.annotations import AnnotationWriter, annotating, home_of
from trialbook.book.writing import BookWriteError
from trialbook.grading.judges.questions import QuestionJudge, ShownRecord, positions_of
from trialbook.grading.judges.runner import JudgeRunner, together
from trialbook.records.annotation import Annotation, Draw, question_wording
from trialbook.records.errors import TrialbookError
from trialbook.records.timeline import timeline
from trialbook.records.trial import Trial, Verdict
from trialbook.runner.context import Meters


@dataclass(frozen=True, slots=True)
class Due:
    """The questions that one trial has no answer to."""

    #: Fetches the trial, so that only those in flight are in memory.
    trial: Callable[[], Trial]
    questions: Sequence[str]
    #: Is given the trial and each answer, once that is stored.
    note: Callable[[Trial, Annotation], None]


@dataclass(frozen=True, slots=True)
class Questioning:
    judge: QuestionJudge
    runner: JudgeRunner
    meters: Meters
    draw: Draw
    #: By each book's path, its writer and the number that the draw has in it.
    _books: dict[str, tuple[AnnotationWriter, int]] = field(default_factory=dict)

    async def all(
        self,
        books: Mapping[str, bool],
        due: Sequence[Due],
        concurrency: int,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        """`books` are those that take the answers, each with whether it holds the trials too."""
        done = itertools.count(1)

        async def work(waiting: Iterator[Due]) -> None:
            for each in waiting:
                if self.runner.budget.used_up or self.runner.stopped:
                    return
                await self._ask(each)
                if progress:
                    progress(next(done), len(due))

        self.runner.trials_due, waiting = len(due), iter(due)
        with ExitStack() as stack:
            for path, is_own in books.items():
                self._open(path, is_own, stack)
            async with self.meters.opened():
                await together(work(waiting) for _ in range(min(concurrency, len(due))))

    def _open(self, path: str, is_own: bool, stack: ExitStack) -> None:
        """It writes the draw at once, so that a book which cannot be written costs no money."""
        try:
            book = stack.enter_context(annotating(Path(path), is_own, self.runner.scrubber))
            self._books[path] = book, book.add_draw(self.draw)
        except BookWriteError as error:
            advice = "or ask about a copy of it" if is_own else "or name another place with --save FILE"
            raise TrialbookError(f"{error} The answers go there: make it writable, {advice}.") from None

    async def _ask(self, due: Due) -> None:
        trial, spec = due.trial(), self.judge.spec
        entries, (book, sample) = timeline(trial), self._books[home_of(trial).book]
        for question in due.questions:
            record = ShownRecord.of(trial, entries)
            if (said := await self.runner.verdict(self.judge, record, Verdict(question, None))) is None:
                return
            real = [number for number in record.cited if 1 <= number <= len(entries)]
            invented = [number for number in record.cited if number not in real]
            facts: dict[str, object] = {
                "model": spec.model,
                "effort": spec.effort,
                "entries": real,
                "invented": invented,
            }
            facts["seems_cut"] = said.met is not None and record.seems_cut(said.input_tokens)
            answer = Annotation(
                "answer",
                question,
                question_wording(question),
                spec.called,
                said.met,
                value={key: fact for key, fact in facts.items() if fact},
                reason=said.reason,
                cited=positions_of([entries[number - 1] for number in real], trial),
                sample=sample,
                cost_usd=said.cost_usd,
                input_tokens=said.input_tokens,
                output_tokens=said.output_tokens,
                given=time.time(),
                draw=self.draw,
            )
            book.add(trial, [answer])
            due.note(trial, answer)
