"""Hands out a run's trials in the order of its draw, until its rule holds."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

from trialbook.analysis.schemes import Scheme
from trialbook.analysis.stopping import rule_for
from trialbook.book.reading import trials_in
from trialbook.book.writing import BookWriter
from trialbook.records.drawing import DRAW_WEIGHTS, Until, draws, relative_weights
from trialbook.records.trial import Trial, TrialKey
from trialbook.runner.selection import Pair
from trialbook.runner.trial_value import trial_value
from trialbook.runner.until import check_scheme, check_systems
from trialbook.suite.tasks import TaskSpec


class Stopper:
    """The rule sees a draw only once all earlier ones are whole, so quick trials get no head start.

    Once it holds, no further draw starts. Those that have started finish and count. They cannot undo a
    verdict, and if they widen an interval past its width, the run goes on. So any reader finds the same.
    """

    def __init__(
        self, until: Until, scheme: Scheme, tasks: Sequence[TaskSpec], pairs: list[Pair], trials: int
    ) -> None:
        check_systems(until, pairs)
        check_scheme(scheme)
        self.until, self._scheme = until, scheme
        self._systems = list(dict.fromkeys(system for system, _ in pairs))
        planned = {task for _, task in pairs}
        self._tasks = {task.id: task for task in tasks if task.id in planned}
        self._weights = dict.fromkeys(self._tasks, 1.0)
        if (by := scheme.weighting) in DRAW_WEIGHTS:
            self._weights = relative_weights(by, {i: getattr(task, by) for i, task in self._tasks.items()})
        self._rule = rule_for(until, len(self._systems))
        self._coming = draws(self._tasks, trials, until.seed)
        #: The draws that have started and that the rule has yet to see, and their finished trials.
        self._open: deque[tuple[str, int]] = deque()
        self._worths: dict[TrialKey, float] = {}
        self._seen = 0
        self._holds = False

    @property
    def reached(self) -> bool:
        return self._holds and not self._open

    def catch_up(self, book: BookWriter, lacking: Callable[[TrialKey], bool]) -> None:
        """Takes in what earlier sittings did. Every draw up to the last that they touched has started."""
        touched = set()
        for trial in trials_in(book.db):
            touched.add(draw := (trial.task, trial.trial or 0))
            if not trial.waiting and not lacking((trial.system, *draw)):
                self._note(trial)
        while touched and (draw_next := next(self._coming, None)):
            self._open.append(draw_next)
            touched.discard(draw_next)
        self._advance()
        self.note_in(book)
        book.save_header()

    def keys(self, lacking: Callable[[TrialKey], bool], concurrency: int) -> Iterator[TrialKey | None]:
        """None where no trial may start until another has finished."""
        for draw in list(self._open):
            yield from filter(lacking, ((system, *draw) for system in self._systems))
        for draw in self._coming:
            while self._holds or len(self._open) >= lead(concurrency, len(self._systems), self._seen):
                yield None
            self._open.append(draw)
            yield from ((system, *draw) for system in self._systems)

    def add(self, trial: Trial) -> None:
        self._note(trial)
        self._advance()

    def note_in(self, book: BookWriter) -> None:
        book.header.until = asdict(replace(self.until, reached=self._seen if self.reached else None))

    def _note(self, trial: Trial) -> None:
        worth = trial_value(trial, self._scheme, self._tasks[trial.task].domain)
        self._worths[trial.system, trial.task, trial.trial or 0] = worth

    def _advance(self) -> None:
        before = self._seen
        while self._open and all((system, *self._open[0]) in self._worths for system in self._systems):
            task, number = self._open.popleft()
            worths = [self._worths.pop((system, task, number)) for system in self._systems]
            self._rule.add(worths, self._weights[task])
            self._seen += 1
        if self._seen > before:
            self._holds = self._rule.holds()


def lead(concurrency: int, systems: int, seen: int) -> int:
    """How many draws may be open. More would keep places busy behind a slow trial, and waste the saving."""
    return max(2 * -(-concurrency // systems), seen // 8)
