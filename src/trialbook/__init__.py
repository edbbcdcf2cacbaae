"""Measure how often an AI agent really finishes its tasks.

Each name is imported at its first use, so that `import trialbook` and `trialbook --help` stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from trialbook.records.errors import InfraError, Refused, ToolOutage, TrialbookError
from trialbook.records.version import __version__

if TYPE_CHECKING:
    from trialbook.agents.handle import TrialHandle
    from trialbook.api import calc
    from trialbook.api.auditing import audit
    from trialbook.api.bridging import bridge
    from trialbook.api.checking import check
    from trialbook.api.choosing import choose
    from trialbook.api.comparing import compare
    from trialbook.api.dry_running import dry_run
    from trialbook.api.evaluators import AgentEvaluator, CoTEvaluator, StepResult
    from trialbook.api.exporting import export
    from trialbook.api.grading import grade
    from trialbook.api.history import history
    from trialbook.api.judges import judges
    from trialbook.api.loading import load
    from trialbook.api.planning import plan
    from trialbook.api.reporting import report
    from trialbook.api.running import run
    from trialbook.api.scoring import score
    from trialbook.api.showing import show
    from trialbook.api.starting import harbor, starter

__all__ = [
    "AgentEvaluator",
    "CoTEvaluator",
    "InfraError",
    "Refused",
    "StepResult",
    "ToolOutage",
    "TrialHandle",
    "TrialbookError",
    "__version__",
    "audit",
    "bridge",
    "calc",
    "check",
    "choose",
    "compare",
    "dry_run",
    "export",
    "grade",
    "harbor",
    "history",
    "judges",
    "load",
    "plan",
    "report",
    "run",
    "score",
    "show",
    "starter",
]

_HOMES = {
    "AgentEvaluator": "api.evaluators",
    "CoTEvaluator": "api.evaluators",
    "StepResult": "api.evaluators",
    "TrialHandle": "agents.handle",
    "audit": "api.auditing",
    "bridge": "api.bridging",
    "check": "api.checking",
    "choose": "api.choosing",
    "compare": "api.comparing",
    "dry_run": "api.dry_running",
    "export": "api.exporting",
    "grade": "api.grading",
    "harbor": "api.starting",
    "history": "api.history",
    "judges": "api.judges",
    "load": "api.loading",
    "plan": "api.planning",
    "report": "api.reporting",
    "run": "api.running",
    "score": "api.scoring",
    "show": "api.showing",
    "starter": "api.starting",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name == "calc":
            return importlib.import_module("trialbook.api.calc")
        if name not in _HOMES:
            raise AttributeError(f"module 'trialbook' has no attribute '{name}'")
        return getattr(importlib.import_module(f"trialbook.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
