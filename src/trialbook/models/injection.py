"""Decides which of a trial's calls meet an injected fault."""

import random

from trialbook.records.trial import FaultKind
from trialbook.suite.metering import CALL_FAULTS, FaultsSpec

INJECTED = "injected"


class Injector:
    """Draws one trial's faults. The seed leaves out the system, so that every system meets the same ones."""

    def __init__(self, spec: FaultsSpec, task: str, trial: int) -> None:
        self.hang = spec.hang
        self._spec = spec
        self._calls = random.Random(f"{spec.seed}/calls/{task}/{trial}")
        self._tools = random.Random(f"{spec.seed}/tools/{task}/{trial}")

    def next_call(self) -> FaultKind | None:
        draw = self._calls.random()
        for kind in CALL_FAULTS:
            draw -= getattr(self._spec, kind)
            if draw < 0:
                return kind
        return None

    def next_tool_is_down(self) -> bool:
        return self._tools.random() < self._spec.tool_outage
