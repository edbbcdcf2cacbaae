"""The tests that need τ²-bench. `test_tau2.py` runs them, with only loopback."""

import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import trialbook
from tests.adapters.tau2 import relay_agent
from tests.agents.turns import FORMATS, Turn, calling, endpoint
from tests.runs import Reply, serving, write
from trialbook.adapters.tau2.package import tau2
from trialbook.book.reading import read_trials
from trialbook.records.errors import TrialbookError
from trialbook.runner.run import RunOptions, prepare, run_prepared
from trialbook.suite.loading import load_suite

pytestmark = pytest.mark.usefixtures("here")

STOP = Turn("Thank you. ###STOP###")
CREATE = calling("create_task", user_id="user_1", title="Important Meeting")
TWO_TURNS = [Turn("Hello."), Turn("Create it."), STOP]
TASK = "create_task_1"


def scripted(**scripts):
    """Each model, by its name, gives its turns in order, and then the last one for ever."""
    counts = dict.fromkeys(scripts, 0)

    def reply(request):
        counts[name := request.json["model"]] += 1
        turn = scripts[name][min(counts[name], len(scripts[name])) - 1]
        return turn(request) if callable(turn) else turn

    return serving(reply)


def run(server, agent=None, task=TASK, tasks=None, wire="chat", system=None, **keys):
    tasks = tasks or {"tau2": "mock"}
    suite = {
        "tasks": tasks,
        "user_model": {**endpoint(server, wire), "model": "user", "backoff": 0},
        "systems": [
            {"name": "s", "model": "agent", "agent": agent or endpoint(server, wire), **(system or {})}
        ],
        **keys,
    }
    options = RunOptions(task=[f"{tasks['tau2']}/{task}".replace("[", "[[]")])
    (trial,) = read_trials(run_prepared(prepare(load_suite(suite), options)).book)
    return trial


def passed(trial):
    return trial.status == "ok" and all(verdict.met for verdict in trial.verdicts if verdict.gate)


def sent(server, model):
    """What a model was told, without the ids of calls and the way in which calls are written."""
    bodies = [request.json for request in server.requests if request.json["model"] == model]
    return [([(m["role"], m.get("content") or None) for m in b["messages"]], b.get("tools")) for b in bodies]


def side_by_side(task, agent, user, tasks):
    """Runs the same scripted models under τ²-bench's orchestrator and under trialbook."""
    limits = {key: tasks[key] for key in ("max_steps", "max_errors") if key in tasks}
    with scripted(agent=agent, user=user) as theirs:
        args = {"api_base": f"{theirs.url}/v1", "api_key": "none"}
        models = {"llm_agent": "openai/agent", "llm_user": "openai/user"}
        config = tau2.TextRunConfig(
            domain=tasks["tau2"], llm_args_agent=args, llm_args_user=args, **models, **limits
        )
        simulation = tau2.runner.run_simulation(tau2.runner.build_text_orchestrator(config, task))
    with scripted(agent=agent, user=user) as ours:
        trial = run(ours, task=task.id, tasks=tasks)

    info = simulation.reward_info
    assert passed(trial) == (info.reward == 1), (task.id, trial.error, trial.verdicts)
    status = {"user_stop": "ok", "max_steps": "timeout", "too_many_errors": "agent_error"}
    assert trial.status == status[simulation.termination_reason.value], trial.error
    parts = {part.value.lower(): value == 1 for part, value in (info.reward_breakdown or {}).items()}
    assert all(v.met == parts[v.criterion] for v in trial.verdicts if v.gate and v.criterion in parts)
    assert sent(ours, "user") == sent(theirs, "user")
    return trial, sent(ours, "agent"), sent(theirs, "agent")


def mock_task(name=TASK):
    return next(task for task in tau2.runner.load_tasks("mock") if task.id == name)


def test_retail_goes_as_under_its_own_orchestrator():
    dice, results = random.Random(1), []
    tasks = [t for t in tau2.runner.load_tasks("retail", "base") if not t.evaluation_criteria.nl_assertions]
    for at, task in enumerate(dice.sample(tasks, 12)):
        calls = [(action.name, action.arguments) for action in task.evaluation_criteria.actions]
        calls = [calls, calls[:-1], [("get_order_details", {"order_id": 7}), *calls]][at % 3]
        turns = [Turn("One moment.", calls)] if at % 2 and calls else [Turn(calls=[call]) for call in calls]
        agent = [Turn("Who are you?"), *turns, Turn("Done.")]
        trial, ours, theirs = side_by_side(task, agent, TWO_TURNS, {"tau2": "retail"})
        assert ours == theirs
        results.append(passed(trial))
    assert 8 <= sum(results) < 12


@pytest.fixture
def telecom(here, monkeypatch):
    """The small split, from its own file, since the file of all tasks takes long to load."""
    module = tau2.domains.telecom.environment
    small = shutil.copy(module.TELECOM_TASK_SET_PATH.with_name("tasks_small.json"), here / "tasks.json")
    shutil.copy(module.TELECOM_TASK_SET_PATH.with_name("split_tasks.json"), here)
    monkeypatch.setattr(module, "TELECOM_TASK_SET_PATH", small)
    return {"tau2": "telecom", "split": "small"}


def test_the_users_own_tools_in_telecom(telecom):
    results = []
    for at, task in enumerate(tau2.runner.load_tasks("telecom", "small")[::2]):
        agent, user = [], [Turn("My phone is broken.")]
        for action in task.evaluation_criteria.actions[: None if at % 3 else -1]:
            if action.requestor == "user":
                agent.append(Turn(f"Use {action.name}."))
                user += [
                    Turn(calls=[("check_status_bar", {}), (action.name, action.arguments)]),
                    Turn("Done."),
                ]
            else:
                agent.append(calling(action.name, action.arguments))
        trial, ours, theirs = side_by_side(task, [*agent, Turn("Bye.")], [*user, STOP], telecom)
        assert ours == theirs
        assert not any(step.name == "check_status_bar" for step in trial.steps)
        assert len(user) == 1 or "[the user called check_status_bar {}]" in trial.stderr
        results.append(passed(trial))
    assert 6 <= sum(results) < 10


@pytest.mark.parametrize(("max_steps", "passes"), [(5, False), (6, True)])
def test_the_calls_of_one_reply_are_one_step(max_steps, passes):
    agent = [Turn(calls=[("get_users", {}), ("get_users", {}), *CREATE.calls]), Turn("Done.")]
    trial, _, _ = side_by_side(
        mock_task(), agent, [Turn("Hi."), STOP], {"tau2": "mock", "max_steps": max_steps}
    )
    assert passed(trial) == passes


@pytest.mark.parametrize("wrong", [calling("no_such_tool"), calling("create_task", user_id="nobody")])
@pytest.mark.parametrize("count", [9, 10])
def test_ten_failed_calls_end_the_trial(wrong, count):
    agent = [*[wrong] * count, CREATE, Turn("Done.")]
    trial, _, _ = side_by_side(mock_task(), agent, [Turn("Hi."), STOP], {"tau2": "mock"})
    assert passed(trial) == (count == 9)


def test_the_loops_own_limit_does_not_come_first():
    agent = [*[calling("get_users")] * 70, CREATE, Turn("Done.")]
    assert passed(side_by_side(mock_task(), agent, [Turn("Hi."), STOP], {"tau2": "mock"})[0])


@pytest.mark.parametrize("stop", ["###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###"])
@pytest.mark.parametrize("before", [[], [Turn("Hi.")]])
def test_the_agent_gets_no_turn_after_the_user_stops(stop, before):
    agent, user = [Turn("Shall I?"), CREATE, Turn("Done.")], [*before, Turn(f"Yes, do it. {stop}")]
    trial, ours, theirs = side_by_side(mock_task(), agent, user, {"tau2": "mock"})
    assert (trial.status, passed(trial), ours) == ("ok", False, theirs)


@pytest.mark.parametrize("says", [True, False])
def test_a_phrase_counts_beside_a_tool_call(says):
    task = next(t for t in tau2.runner.load_tasks("mock") if t.evaluation_criteria.communicate_info)
    calls = [(action.name, action.arguments) for action in task.evaluation_criteria.actions]
    agent = [Turn(" ".join(task.evaluation_criteria.communicate_info) if says else "", calls), Turn("Done.")]
    assert passed(side_by_side(task, agent, [Turn("Hi."), STOP], {"tau2": "mock"})[0]) == says


def test_a_task_that_begins_in_the_middle_of_a_conversation():
    agent = [calling("update_task_status", task_id="task_2", status="completed"), Turn("Done.")]
    task = mock_task("update_task_with_message_history")
    trial, ours, _ = side_by_side(task, agent, [Turn("Close it."), STOP], {"tau2": "mock"})
    assert passed(trial)
    assert "Review Q4 project status" in str(ours[0])


@pytest.mark.parametrize("wire", FORMATS)
def test_the_users_model_is_metered_and_its_instructions_stay_hidden(wire):
    prices = {name: {"input": 1, "output": 1} for name in ("agent", "user")}
    with scripted(agent=[Turn("Yes?"), CREATE, Turn("Done.")], user=TWO_TURNS) as server:
        trial = run(server, wire=wire, prices=prices)
    assert passed(trial)
    assert trial.user_cost_usd > 0
    assert [message.content for message in trial.opening[1:]] == ["Hi! How can I help you today?", "Hello."]
    secret = json.dumps(mock_task().user_scenario.instructions[:30])[1:-1]
    for body in (request.json for request in server.requests):
        assert (secret in json.dumps(body)) == (body["model"] == "user") == (body.get("temperature") == 0)


def test_a_users_model_that_takes_no_temperature():
    refusal = Reply({"error": {"message": "Unsupported value: 'temperature'"}}, status=400)
    with scripted(agent=[CREATE, Turn("Done.")], user=[refusal, Turn("Hi."), STOP]) as server:
        assert passed(run(server))
    assert "temperature" not in server.requests[-1].json


@pytest.mark.parametrize("user", [[Reply(status=500)], [Turn("Hi."), Turn(" ")], [Turn("I", ending="cut")]])
def test_a_failure_of_the_users_model_is_not_the_agents(user):
    with scripted(agent=[CREATE, Turn("Done.")], user=user) as server:
        trial = run(server)
    assert trial.status == "infra_error"
    assert "the user's model failed" in trial.error


def converse(messages, trial):
    heard = messages[-1]["content"]
    while heard is not None:
        heard = trial.say(
            trial.call("create_task", "user_1", "Important Meeting") if "Create" in heard else "Yes?"
        )


@pytest.mark.parametrize("kind", ["python", "http", "command", "acp"])
def test_each_kind_of_agent(kind):
    def service(request):
        assert "Mock Domain Policy" in request.json["messages"][0]["content"]
        return Reply({"result": relay_agent.reply(request.json["task"], request.json["mcp_url"])})

    shutil.copy(relay_agent.__file__, "relay.py")
    words = [sys.executable, "relay.py"]
    with scripted(user=TWO_TURNS) as server, serving(service) as http:
        agents = {"python": converse, "http": http.url, "command": words, "acp": [*words, "acp"]}
        trial = run(server, {kind: agents[kind]})
    assert passed(trial), (trial.error, trial.stderr)
    assert [step.name for step in trial.steps] == ["user", "create_task", "user"]


@pytest.mark.skipif(not shutil.which("claude"), reason="Claude Code is not on PATH")
def test_a_harness():
    def model(request):
        request.path = request.path.partition("?")[0]
        said = json.dumps(request.json["messages"])
        if "Create it" not in said or "tool_result" in said or not request.json.get("tools"):
            return Turn("Anything else?")(request)
        assert "Mock Domain Policy" in json.dumps(request.json)
        return calling("mcp__trialbook__create_task", CREATE.calls[0][1])(request)

    with scripted(user=TWO_TURNS, agent=[model]) as server:
        trial = run(server, {"harness": "claude-code"}, system={"endpoint": {"anthropic": server.url}})
    assert passed(trial), (trial.error, trial.stderr)


def test_an_agent_cannot_catch_a_limit_or_act_after_the_user_has_left():
    def stubborn(messages, trial):
        for _ in range(10):
            with suppress(Exception):
                trial.call("no_such_tool")

    def late(messages, trial):
        trial.say("Bye.")
        with suppress(Exception):
            trial.call("create_task", "user_1", "Important Meeting")

    with scripted(user=[Turn("Hi."), STOP]) as server:
        trial = run(server, {"python": late})
    assert (trial.status, passed(trial)) == ("ok", False)
    with scripted(user=[Turn("Hi.")]) as server:
        assert "limit of 10 failed tool calls" in run(server, {"python": stubborn}).error


@pytest.mark.parametrize("met", [True, False])
def test_a_judge_decides_the_assertions_and_the_reward_is_a_product(met):
    task = next(t for t in tau2.runner.load_tasks("retail", "base") if t.evaluation_criteria.nl_assertions)
    with scripted(judge=[Turn(json.dumps({"reason": "So it is.", "met": met}))]) as server:
        judges = {**endpoint(server), "model": "judge"}
        suite = {"tasks": {"tau2": "retail"}, "judges": judges, "systems": [{"agent": "oracle"}]}
        trialbook.run(suite, task=[f"retail/{task.id}"], book="b.db")
    assert task.evaluation_criteria.nl_assertions[0] in str(server.requests[0].json["messages"])
    for scheme in ("pass@1", "reward"):
        assert trialbook.score("b.db", scheme=scheme).to_dict()["systems"][0]["score"]["value"] == met


def test_oracle_passes_all_of_retail_and_nop_what_the_evaluator_passes(cli):
    ran = cli("run", "tau2:retail", "--agent", "oracle", "--agent", "nop", "--book", "b.db")
    assert "assertions of 40 tasks" in " ".join(ran.err.split())
    passes = [(trial.system, trial.task) for trial in read_trials(Path("b.db")) if passed(trial)]
    assert sum(system == "oracle" for system, _ in passes) == 114

    idle, expected = tau2.SimulationRun.model_construct(termination_reason="user_stop", messages=[]), set()
    for task in tau2.runner.load_tasks("retail", "base"):
        kinds = (tau2.EvaluationType.COMMUNICATE, tau2.EvaluationType.ENV)
        if all(tau2.evaluate_simulation(idle, task, kind, False, "retail").reward for kind in kinds):
            expected.add(f"retail/{task.id}")
    assert {task for system, task in passes if system == "nop"} == expected
    assert len(expected) == 7


def test_oracle_plays_the_users_actions_too(telecom):
    suite = {"tasks": telecom, "systems": [{"agent": "oracle"}]}
    trialbook.run(suite, book="b.db")
    assert [passed(trial) for trial in read_trials(Path("b.db"))] == [True] * 20


def test_a_run_of_workers_resumes(cli_process, cli, tmp_path):
    """`--retry-errors` runs the trial again whose user's model failed."""
    with scripted(agent=[CREATE, Turn("Done.")], user=[Reply(status=400), Turn("Hi."), STOP]) as server:
        suite = {
            "tasks": {"tau2": "mock"},
            "user_model": {**endpoint(server), "model": "user"},
            "systems": [{"name": "s", "model": "agent", "agent": endpoint(server)}, {"agent": "oracle"}],
        }
        write(tmp_path / "suite.yaml", json.dumps(suite))
        command = ["run", "--book", "b.db", "--task", f"mock/{TASK}"]
        first = cli_process(*command, "--workers", "1", timeout=900)
        assert "Traceback" not in first.err
        statuses = {trial.system: trial.status for trial in read_trials(tmp_path / "b.db")}
        assert statuses == {"s": "infra_error", "oracle": "ok"}, first.err
        assert cli(*command, "--resume", "--retry-errors").code == 0
    assert [passed(trial) for trial in read_trials(tmp_path / "b.db")] == [True, True]


def test_the_import_reaches_nothing_and_reads_no_keys():
    write(".env", "OPENAI_API_KEY=from-a-file")
    code = """if True:
        import os, sys
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
        import trialbook.adapters.tau2.suite
        print(os.environ.get("OPENAI_API_KEY"))
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith(("LITELLM", "OPENAI"))}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("None\n", "")


def test_a_split():
    suite = load_suite({"tasks": {"tau2": "retail", "split": "test"}, "systems": [{"agent": "nop"}]})
    wanted = tau2.runner.load_task_splits("retail")["test"]
    assert {task.id for task in suite.spec.tasks} == {f"retail/{name}" for name in wanted}


SERVICE = {"http": "http://127.0.0.1:9", "body": {"q": "{prompt}"}}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"tasks": {"tau2": "retale"}}, "no domain 'retale'.*retail"),
        ({"tasks": {"tau2": "retail", "split": "tset"}}, "no split 'tset'"),
        ({"tasks": {"tau2": "mock", "steps": 3}}, "steps"),
        ({"tasks": {"tau2": "banking_knowledge"}}, "embedding model"),
        ({"tools": ["shell"]}, "Remove `tools`"),
        ({"systems": [{"name": "s", "agent": {"python": converse}}]}, "no model plays"),
        ({"systems": [{"name": "s", "agent": SERVICE}]}, "system 's' is never told where"),
    ],
)
def test_mistakes(keys, said):
    with pytest.raises(TrialbookError, match=said):
        load_suite({"tasks": {"tau2": "mock"}, "systems": [{"agent": "nop"}], **keys})


def test_validation_names_a_task_that_doing_nothing_passes():
    suite = {"tasks": {"tau2": "retail"}, "systems": [{"model": "openai/gpt-5"}]}
    found = trialbook.run(suite, validate=True, task=["retail/0", "retail/10"])
    assert [task.standing for task in found.tasks] == ["sound", "faulty"]
    assert found.tasks[1].nop.ending == "passed"
