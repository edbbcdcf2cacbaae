"""Where one trial's model calls are booked and limited."""

from dataclasses import dataclass, field

from trialbook.records.recording import Recording


@dataclass(slots=True)
class Account:
    deadline: float
    max_reply_bytes: int
    recording: Recording = field(default_factory=Recording)

    def aside(self) -> "Account":
        return Account(self.deadline, self.max_reply_bytes)

    def reach_tool(self, name: str) -> None:
        pass
