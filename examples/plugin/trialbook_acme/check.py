from dataclasses import dataclass

from trialbook.grading.base import CheckKind, Decision, Outcome


@dataclass
class MaxWords(CheckKind):
    limit: int

    looks_at = ("answer",)

    async def decide(self, outcome: Outcome) -> Decision:
        words = len(outcome.answer.split())
        return Decision(words <= self.limit, f"words in the answer: {words}")

    def statement(self) -> str:
        return f"The answer has at most {self.limit} words."
