"""A person's labels on a trial that they picked by hand.

They are stored as annotations and count in no figure, because only a random sample can correct a score.
"""

from dataclasses import dataclass, replace

from trialbook.api.label import label_of
from trialbook.book.annotations import annotate, annotations_of
from trialbook.grading.identity import Question
from trialbook.grading.judges.samples import Ask, as_asked, key_of
from trialbook.records.annotation import Annotation
from trialbook.records.trial import Trial, Verdict

#: The name of the label on a trial as a whole. Unlike a criterion's, it has no wording.
OVERALL = "overall"


@dataclass(frozen=True, slots=True)
class Picked:
    trial: Trial
    person: str
    #: The person's own notes and hand-picked labels on the trial, as they are stored at this moment.
    given: list[Annotation]

    @staticmethod
    def of(trial: Trial, person: str) -> "Picked":
        own = [each for each in annotations_of(trial) if each.judge == person and each.sample is None]
        return Picked(trial, person, own)

    @property
    def overall(self) -> Annotation:
        return self._own(Annotation("label", OVERALL, judge=self.person))

    @property
    def note(self) -> str:
        return self._own(Annotation("note", judge=self.person)).reason or ""

    def asks(self) -> list[Ask]:
        """One for each of the trial's criteria, and for each question that a judge has answered about it."""
        asks = []
        for verdict in self.trial.verdicts:
            # A log names its criteria, and does not say how they were worded.
            question = Question.of(verdict) if verdict.wording else Question("")
            asks.append(self._ask(verdict.criterion, verdict.wording, question))
        for each in self.trial.annotations:
            if each.kind == "answer" and each.name and each.wording:
                asks.append(self._ask(each.name, each.wording, Question("")))
        return list({ask.key: ask for ask in asks}.values())

    def save(self, ask: Ask, met: bool | int | None, reason: str) -> None:
        label = label_of(ask, met, reason)
        said = label.met, label.score, None, label.reason
        annotate(self.trial, Annotation("label", label.criterion, label.wording, self.person, *said))

    def save_overall(self, met: bool | None, score: float | None) -> None:
        annotate(self.trial, replace(self.overall, met=met, score=score))

    def save_note(self, text: str) -> None:
        annotate(self.trial, Annotation("note", judge=self.person, reason=text.strip()))

    def _ask(self, name: str, wording: str, question: Question) -> Ask:
        own = self._own(Annotation("label", name, wording, self.person))
        label = Verdict(name, own.met, judge=self.person, reason=own.reason, wording=wording, score=own.score)
        return Ask(key_of("", 0, label), as_asked(question), 0, label, False, question.scale)

    def _own(self, empty: Annotation) -> Annotation:
        about = empty.kind, empty.name, empty.wording
        return next((each for each in self.given if (each.kind, each.name, each.wording) == about), empty)
