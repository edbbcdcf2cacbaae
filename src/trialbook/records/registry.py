"""Every agent kind, check, log format, metric and sign, whether it is built in or comes from a plug-in.

Each is one object that declares what it can do. A built-in one has a line in a table below, and a plug-in has
an entry point in the registry's group. Both are imported at their first use, and pass the same validation.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from trialbook.records.errors import TrialbookError, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class Registry(Mapping[str, Any]):
    """The objects of one kind by name: the built-in ones in their order, and then the plug-ins."""

    def __init__(self, noun: str, group: str, validator: str, built_in: Mapping[str, str]) -> None:
        """`validator` and the values of `built_in` are `module:name`.

        The validator is called with a name and the object that was loaded. It returns the object to use, or
        raises TypeError or ValueError with a sentence on what is wrong.
        """
        self.noun, self.group, self.built_in = noun, group, built_in
        self._validator = validator
        self._loaded: dict[str, Any] = {}

    @cached_property
    def plugins(self) -> Mapping[str, "EntryPoint"]:
        """Looked for only when needed, because that reads the metadata of every installed package."""
        entries = _entry_points().select(group=self.group)
        return {entry.name: entry for entry in sorted(entries, key=lambda entry: entry.name)}

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaded:
            if name in self.built_in:
                self._loaded[name] = self._validated(name, pkgutil.resolve_name(self.built_in[name]))
            else:
                self._loaded[name] = self.plugin(name)
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self.plugins

    def __iter__(self) -> Iterator[str]:
        yield from self.built_in
        yield from (name for name in self.plugins if name not in self.built_in)

    def __len__(self) -> int:
        return len({*self.built_in, *self.plugins})

    def find(self, name: str) -> Any:
        """As `registry[name]`, for a name that a user typed."""
        if name not in self:
            raise TrialbookError(f"There is no {self.noun} '{name}'. {suggest(name, self)}")
        return self[name]

    def plugin(self, name: str) -> Any:
        """The plug-in of this name, even where a built-in object has the same one."""
        entry = self.plugins[name]
        try:
            return self._validated(name, entry.load())
        except Exception as error:
            raise TrialbookError(
                f"The {self.noun} plug-in '{name}' ({entry.value}) cannot be loaded: "
                f"{str(error).rstrip('.') or type(error).__name__}. Repair or uninstall it."
            ) from error

    def refresh(self) -> None:
        """Looks for plug-ins again at the next use, for one that was installed while this process ran."""
        vars(self).pop("plugins", None)
        self._loaded.clear()
        _entry_points.cache_clear()

    def _validated(self, name: str, loaded: object) -> Any:
        return pkgutil.resolve_name(self._validator)(name, loaded)


@cache
def _entry_points() -> Any:
    """The entry points of every group, so that the registries share one search of the installed packages."""
    from importlib.metadata import entry_points

    return entry_points()


AGENTS = Registry(
    "agent kind",
    "trialbook.agents",
    validator="trialbook.agents.base:validate_agent_kind",
    # Each name is the key that selects the kind under a system's `agent`.
    built_in={
        "python": "trialbook.agents.python:PythonAgent",
        "http": "trialbook.agents.http:HttpAgent",
        "command": "trialbook.agents.command:CommandAgent",
        "harness": "trialbook.agents.harnesses.agent:HarnessAgent",
        "acp": "trialbook.agents.acp:AcpAgent",
        "openai": "trialbook.agents.loop:LoopAgent",
        "anthropic": "trialbook.agents.loop:LoopAgent",
        "plugin": "trialbook.agents.plugin:PluginAgent",
    },
)

CHECKS = Registry(
    "check",
    "trialbook.checks",
    validator="trialbook.grading.base:validate_check_kind",
    built_in={
        "equals": "trialbook.grading.checks.text:Equals",
        "not_equals": "trialbook.grading.checks.text:NotEquals",
        "contains": "trialbook.grading.checks.text:Contains",
        "not_contains": "trialbook.grading.checks.text:NotContains",
        "matches": "trialbook.grading.checks.text:Matches",
        "not_matches": "trialbook.grading.checks.text:NotMatches",
        "number": "trialbook.grading.checks.number:Number",
        "choice": "trialbook.grading.checks.choice:Choice",
        "math": "trialbook.grading.checks.math_equality:Math",
        "json_schema": "trialbook.grading.checks.json_schema:JsonSchema",
        "called": "trialbook.grading.checks.steps:Called",
        "not_called": "trialbook.grading.checks.steps:NotCalled",
        "steps": "trialbook.grading.checks.steps:StepsInOrder",
        "max_steps": "trialbook.grading.checks.steps:MaxSteps",
        "code_passes": "trialbook.grading.checks.code:CodePasses",
        "command": "trialbook.grading.checks.programs:CommandCheck",
        "python": "trialbook.grading.checks.programs:PythonCheck",
        "inspect": "trialbook.adapters.inspect_ai.check:InspectScorer",
        "plugin": "trialbook.grading.checks.plugin:PluginCheck",
        "judge": "trialbook.grading.checks.judged:Judged",
        "exists": "trialbook.grading.checks.value:Exists",
    },
)

#: Other people's benchmarks, by their key under a suite's `tasks`. Each function is given the suite as it is
#: written and its folder. It returns the suite with the benchmark's tasks filled in, and notices.
BENCHMARKS = {
    "inspect": "trialbook.adapters.inspect_ai.suite:inspect_suite",
    "tau2": "trialbook.adapters.tau2.suite:tau2_suite",
}

FORMATS = Registry(
    "format",
    "trialbook.formats",
    validator="trialbook.formats.base:validate_format",
    # A file is offered to the formats in this order, and the first that detects it reads it.
    built_in={
        "book": "trialbook.formats.book:BookFormat",
        "inspect": "trialbook.formats.logs.inspect_ai:InspectFormat",
        "harbor": "trialbook.formats.logs.harbor:HarborFormat",
        "terminal-bench": "trialbook.formats.logs.terminal_bench:TerminalBenchFormat",
        "tau-bench": "trialbook.formats.logs.tau_bench:TauBenchFormat",
        "tau2-bench": "trialbook.formats.logs.tau2_bench:Tau2BenchFormat",
        "promptfoo": "trialbook.formats.logs.promptfoo:PromptfooFormat",
        "otel": "trialbook.formats.logs.otel:OtelFormat",
        "jaeger": "trialbook.formats.logs.jaeger:JaegerFormat",
        "langfuse": "trialbook.formats.logs.langfuse:LangfuseFormat",
        "atif": "trialbook.formats.logs.atif:AtifFormat",
        "mini-swe-agent": "trialbook.formats.logs.mini_swe_agent:MiniSweAgentFormat",
        "lm-eval": "trialbook.formats.logs.lm_eval:LmEvalFormat",
        "deepeval": "trialbook.formats.logs.deepeval:DeepEvalFormat",
        "bfcl": "trialbook.formats.logs.bfcl:BfclFormat",
        "aider": "trialbook.formats.logs.aider:AiderFormat",
        "humaneval": "trialbook.formats.logs.humaneval:HumanEvalFormat",
        "swe-bench": "trialbook.formats.logs.swe_bench:SweBenchFormat",
        "openhands": "trialbook.formats.logs.openhands:OpenHandsFormat",
        "junit": "trialbook.formats.logs.junit:JunitFormat",
        "table": "trialbook.formats.table.format:TableFormat",
    },
)

METRICS = Registry(
    "metric",
    "trialbook.metrics",
    validator="trialbook.analysis.metrics:validate_metric",
    built_in={
        "reward": "trialbook.analysis.metrics:REWARD",
        "best": "trialbook.analysis.metrics:BEST",
        "worst": "trialbook.analysis.metrics:WORST",
        "spread": "trialbook.analysis.metrics:SPREAD",
        "gated": "trialbook.analysis.metrics:GATED",
        "criteria_met": "trialbook.analysis.metrics:CRITERIA_MET",
        "gate_rate": "trialbook.analysis.metrics:GATE_RATE",
        "tcr": "trialbook.analysis.metrics:TCR",
        "dcr": "trialbook.analysis.metrics:DCR",
        "msa": "trialbook.analysis.metrics:MSA",
        "err": "trialbook.analysis.metrics:ERR",
        "err_agent": "trialbook.analysis.metrics:ERR_AGENT",
        "refusal_rate": "trialbook.analysis.metrics:REFUSAL_RATE",
        "ttc": "trialbook.analysis.metrics:TTC",
        "seconds_per_task": "trialbook.analysis.metrics:SECONDS_PER_TASK",
        "cost_per_task": "trialbook.analysis.metrics:COST_PER_TASK",
        "cost_per_success": "trialbook.analysis.metrics:COST_PER_SUCCESS",
    },
)

SIGNS = Registry(
    "sign",
    "trialbook.signs",
    validator="trialbook.analysis.diagnosis.signs:validate_sign",
    built_in={
        "repeats-itself": "trialbook.analysis.diagnosis.sign_rules:REPEATS_ITSELF",
        "ends-on-tool-error": "trialbook.analysis.diagnosis.sign_rules:ENDS_ON_TOOL_ERROR",
        "never-acts": "trialbook.analysis.diagnosis.sign_rules:NEVER_ACTS",
        "claims-success": "trialbook.analysis.diagnosis.sign_rules:CLAIMS_SUCCESS",
        "gives-up": "trialbook.analysis.diagnosis.sign_rules:GIVES_UP",
        "hits-limit": "trialbook.analysis.diagnosis.sign_rules:HITS_LIMIT",
        "dies-at-start": "trialbook.analysis.diagnosis.sign_rules:DIES_AT_START",
        "reaches-for-tests": "trialbook.analysis.diagnosis.sign_rules:REACHES_FOR_TESTS",
    },
)
