"""A suite with `faults` runs each system twice: as it is, and as a twin that meets the faults."""

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.trial import TWIN_SUFFIX
from trialbook.runner.selection import Pair
from trialbook.suite.loading import Suite
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.spec import SuiteSpec
from trialbook.suite.systems import SystemSpec


def twins_of(spec: SuiteSpec) -> dict[str, str]:
    """Each system's twin, for those that a fault can reach."""
    return {system.name: system.name + TWIN_SUFFIX for system in spec.systems if _reachable(system, spec)}


def _reachable(system: SystemSpec, spec: SuiteSpec) -> bool:
    if spec.faults is None:
        return False
    in_loop = isinstance(system.agent, LoopAgentSpec)
    calls_model = in_loop or system.endpoint is not None
    calls_tools = bool(spec.tools or spec.mcp)
    return bool((spec.faults.call_chance and calls_model) or (spec.faults.tool_outage and calls_tools))


def with_twins(suite: Suite, pairs: list[Pair]) -> list[Pair]:
    faults, twins = suite.spec.faults, twins_of(suite.spec)
    if faults is None:
        return pairs
    where = suite.where(("faults",))
    if not twins:
        raise TrialbookError(
            f"{where}: these faults can reach no system. They strike calls to a system's `endpoint`, the "
            "tool loop's model, and the suite's tools. Add one of those, or remove `faults`."
        )
    if taken := [system.name for system in suite.spec.systems if system.name in twins.values()]:
        raise TrialbookError(f"{where}: the name '{taken[0]}' is needed for the run with faults. Rename it.")
    doubled = []
    for system, task in pairs:
        if faults.clean or system not in twins:
            doubled.append((system, task))
        if system in twins:
            doubled.append((twins[system], task))
    return doubled


def unreached(spec: SuiteSpec) -> list[Notice]:
    names = [f"'{system.name}'" for system in spec.systems if spec.faults and not _reachable(system, spec)]
    message = f"No injected fault can reach {', '.join(names)}, which therefore ran clean only."
    return [Notice("faults-unreached", message)] if names else []
