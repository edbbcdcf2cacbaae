"""A domain of τ²-bench as a suite: `tasks: {tau2: DOMAIN}`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from trialbook.adapters.tau2.package import tau2
from trialbook.adapters.tau2.reference import AGENTS
from trialbook.adapters.tau2.simulation import evaluate, serve, set_up
from trialbook.adapters.tau2.user import Tau2User
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice, Plural
from trialbook.suite.mistakes import validated
from trialbook.suite.values import Name, Spec

#: τ²-bench sets no time limit, and an agent that hangs would then hold the run for ever.
_AGENT_SECONDS = 3600
_DEFAULTS = tau2.config
_OWN_KEYS = ("tools", "mcp", "setup", "teardown")
#: A task's earlier messages are stamped as they are loaded, which would make it another task each time.
_TIMES = {"initial_state": {"message_history": {"__all__": {"timestamp"}}}}


class Tau2Spec(Spec):
    tau2: Name
    """The domain."""
    split: Name | None = None
    """By default `base`, on which results are published."""
    assertions: bool = True
    """False grades the task's phrases in place of the assertions that a judge decides."""
    max_steps: Annotated[int, Field(ge=1)] = _DEFAULTS.DEFAULT_MAX_STEPS
    max_errors: Annotated[int, Field(ge=1)] = _DEFAULTS.DEFAULT_MAX_ERRORS


def tau2_suite(suite: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], list[Notice]]:
    spec = validated(Tau2Spec, suite["tasks"], lambda _: "tasks")
    if taken := next((key for key in _OWN_KEYS if key in suite), None):
        raise TrialbookError(f"a domain of τ²-bench has its own tools and set-up. Remove `{taken}`.")
    environment, tasks = _load(spec)
    suite = {"name": f"tau2-{spec.tau2}", "timeout": _AGENT_SECONDS, **suite, **_systems(suite)}
    judged = spec.assertions and bool(suite.get("judges") or suite.get("user_model"))
    notices = list(_judging_notices(suite, judged, sum(bool(_assertions(task)) for task in tasks)))
    if judged and notices:
        suite["judges"] = suite["user_model"]

    tools = environment.get_tools()
    policy = tau2.LLMAgent(tools, environment.get_policy(), llm="none").system_prompt
    # The hashes let a resumed run notice that the domain's data has changed.
    shared = {"domain": spec.tau2, "max_steps": spec.max_steps, "max_errors": spec.max_errors}
    shared["databases"] = [environment.get_db_hash(), environment.get_user_db_hash()]
    return {
        **suite,
        "reference": suite.get("reference", AGENTS["oracle"]),
        "setup": set_up,
        # τ²-bench leaves it to each tool to find fault with its arguments.
        "tools": [{**tool.openai_schema, "python": serve, "check_arguments": False} for tool in tools],
        "tasks": [_task(task, policy, shared, judged) for task in tasks],
    }, notices


def _load(spec: Tau2Spec) -> tuple[Any, list[Any]]:
    registry, domain = tau2.registry, spec.tau2
    if domain not in registry.get_domains():
        raise TrialbookError(f"τ²-bench has no domain '{domain}'. {suggest(domain, registry.get_domains())}")
    if domain == "banking_knowledge":
        raise TrialbookError(
            "the domain 'banking_knowledge' cannot run here, because its search tools call a vendor's "
            "embedding model by themselves, and run a shell outside the sandbox."
        )
    try:
        environment, load = tau2.runner.build_environment(domain), registry.get_tasks_loader(domain)
        splits = tau2.runner.load_task_splits(domain) or {}
        if spec.split and spec.split not in splits:
            hint = suggest(spec.split, splits) if splits else "Remove `split`."
            raise TrialbookError(f"'{domain}' has no split '{spec.split}'. {hint}")
        return environment, load(spec.split or "base") if splits else load()
    except OSError as error:
        raise TrialbookError(
            f"the data of τ²-bench cannot be read: {error}. Set TAU2_DATA_DIR to the folder `data` of its "
            "repository."
        ) from error


def _systems(suite: Mapping[str, Any]) -> dict[str, Any]:
    """Puts in the agents `oracle` and `nop`, and refuses a system that could not do a task."""
    if not isinstance(listed := suite.get("systems", []), list):
        return {}
    systems, needs_user = [], "matrix" in suite
    for system in listed:
        agent = system.get("agent") if isinstance(system, Mapping) else None
        # `--agent oracle` comes as a command of that name.
        if name := next((name for name in AGENTS if agent in (name, {"command": [name]})), None):
            systems.append({"name": name, **system, "agent": {"python": AGENTS[name]}})
            continue
        if isinstance(agent, Mapping) and "http" in agent and agent.get("body") and "{mcp_" not in str(agent):
            raise TrialbookError(
                f"system '{system.get('name', agent['http'])}' is never told where the domain's tools are. "
                'Add "{mcp_url}" to its `body`.'
            )
        systems.append(system)
        needs_user = True
    if needs_user and not suite.get("user_model"):
        raise TrialbookError(
            "no model plays τ²-bench's user. Add `user_model: VENDOR/NAME` to the suite, or --user-model to "
            "the command. Published results use openai/gpt-4.1."
        )
    return {"systems": systems} if systems else {}


def _judging_notices(suite: Mapping[str, Any], judged: bool, count: int) -> Iterator[Notice]:
    if count and not judged:
        yield Notice(
            "tau2-phrases",
            Plural(
                "No judge decides the assertions of {count:,} task. The phrases that the agent must say are "
                "graded instead, so the result is not τ²-bench's own.",
                "No judge decides the assertions of {count:,} tasks. The phrases that the agent must say are "
                "graded instead, so the result is not τ²-bench's own.",
                count=count,
            ),
        )
    elif count and not suite.get("judges"):
        message = Message("The suite has no judges, so the user's model also decides τ²-bench's assertions.")
        yield Notice("tau2-judge", message)


def _assertions(task: Any) -> list[str]:
    """The assertions that count for the task's reward."""
    criteria = task.evaluation_criteria
    return (criteria.nl_assertions or []) if criteria and "NL_ASSERTION" in criteria.reward_basis else []


def _task(task: Any, policy: str, shared: Mapping[str, Any], judged: bool) -> dict[str, Any]:
    instructions = task.user_scenario.instructions
    # This describes the task in the book. In each trial the user's own first message takes its place.
    reason = getattr(instructions, "reason_for_call", None) or str(instructions)
    greeting = tau2.orchestrator.orchestrator.DEFAULT_FIRST_AGENT_MESSAGE.content
    return {
        "id": f"{shared['domain']}/{task.id}",
        "domain": shared["domain"],
        "system_prompt": policy,
        "prompt": [{"role": "assistant", "content": greeting}, {"role": "user", "content": reason}],
        "user": {"player": Tau2User},
        "data": {**shared, "task": task.model_dump(mode="json", exclude=_TIMES)},
        "criteria": _criteria(task, judged),
    }


def _criteria(task: Any, judged: bool) -> list[dict[str, Any]]:
    """The reward is the product of its parts, so each is a gate of no weight. Other parts are recorded."""
    own, parts = task.evaluation_criteria, {}
    if own:
        basis = {part.value.lower() for part in own.reward_basis}
        if "nl_assertion" in basis and not judged:
            basis.add("communicate")
        present = {
            "db": "db" in basis,
            "env_assertion": own.env_assertions,
            "action": own.actions,
            "communicate": own.communicate_info,
        }
        parts = {part: part in basis for part, has in present.items() if has}
    if not any(parts.values()):
        parts["reward"] = True
    criteria = [
        {"id": part, "python": evaluate, "args": {"part": part}, "gate": counts, "weight": 0}
        for part, counts in parts.items()
    ]
    return criteria + [
        {"id": f"nl_assertion-{number}", "judge": assertion, "sees": "steps", "gate": True, "weight": 0}
        for number, assertion in enumerate(_assertions(task) if judged else (), 1)
    ]
