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
    from trialbook.api.audit import audit
    from trialbook.api.bridge import bridge
    from trialbook.api.check import check
    from trialbook.api.choose import choose
    from trialbook.api.compare import compare
    from trialbook.api.diagnose import diagnose
    from trialbook.api.dry_run import dry_run
    from trialbook.api.evaluators import AgentEvaluator, CoTEvaluator, StepResult
    from trialbook.api.export import export
    from trialbook.api.grade import grade
    from trialbook.api.history import history
    from trialbook.api.judges import judges
    from trialbook.api.load import load, load_messages, load_steps
    from trialbook.api.plan import plan
    from trialbook.api.prefer import prefer
    from trialbook.api.report import report
    from trialbook.api.run import run
    from trialbook.api.score import score
    from trialbook.api.show import show
    from trialbook.api.starter import harbor, starter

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
    "diagnose",
    "dry_run",
    "export",
    "grade",
    "harbor",
    "history",
    "judges",
    "load",
    "load_messages",
    "load_steps",
    "plan",
    "prefer",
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
    "audit": "api.audit",
    "bridge": "api.bridge",
    "check": "api.check",
    "choose": "api.choose",
    "compare": "api.compare",
    "diagnose": "api.diagnose",
    "dry_run": "api.dry_run",
    "export": "api.export",
    "grade": "api.grade",
    "harbor": "api.starter",
    "history": "api.history",
    "judges": "api.judges",
    "load": "api.load",
    "load_messages": "api.load",
    "load_steps": "api.load",
    "plan": "api.plan",
    "prefer": "api.prefer",
    "report": "api.report",
    "run": "api.run",
    "score": "api.score",
    "show": "api.show",
    "starter": "api.starter",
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
