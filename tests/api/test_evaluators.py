import asyncio
import json

import pytest

from tests.runs import OK, Reply, serving
from trialbook import AgentEvaluator, CoTEvaluator, StepResult, TrialbookError

TASK = {"id": 7, "description": "Find it"}


def test_one_task(here):
    with serving(Reply(status=500), Reply({"result": "ok", "more": 1})) as server:
        result = AgentEvaluator("the-key", base_url=f"{server.url}/v1").run_agent_task(TASK)
    assert result.pop("elapsed_ms") >= 375
    assert result == {
        "success": True,
        "task_id": 7,
        "attempts": 2,
        "verified": False,
        "result": {"result": "ok", "more": 1},
    }
    request = server.requests[-1]
    assert (request.path, request.headers["Authorization"]) == ("/v1/agent/execute", "Bearer the-key")
    assert request.json == {"task": "Find it", "context": {}, "tools": ["web_search", "calculator"]}
    assert list(here.iterdir()) == []


@pytest.mark.parametrize(
    ("reply", "expect", "success", "says"),
    [
        (Reply({"answer": 42}), 42, True, None),
        (Reply({"answer": 41}), "42", False, "wrong answer"),
        (Reply({"answer": 0}), 0, True, None),
        (Reply({"status": "done"}), None, True, None),
        (Reply({"status": "done"}), "42", False, "nothing in result"),
        (Reply({"error": "no such tool"}), None, False, "no such tool"),
        (Reply(status=503), None, False, "HTTP 503"),
        (Reply(status=401), None, False, "HTTP 401"),
    ],
)
def test_outcomes(reply, expect, success, says):
    with serving(reply) as server:
        result = AgentEvaluator("k", server.url).run_agent_task({**TASK, "expect": expect}, max_retries=1)
    assert (result.success, result.verified, result.attempts) == (success, expect is not None, 1)
    assert says in result["error"] if says else "error" not in result


def test_a_batch_inside_a_running_loop(monkeypatch):
    tasks = [{"id": "same", "description": word, "expect": "a", "tools": []} for word in "abab"]

    async def notebook_cell():
        return AgentEvaluator("k").evaluate_batch(tasks)

    with serving(lambda request: Reply({"result": request.json["task"]})) as server:
        monkeypatch.setenv("TRIALBOOK_BASE_URL", server.url)
        batch = asyncio.run(notebook_cell())
    assert [result["success"] for result in batch["results"]] == [True, False, True, False]
    assert (batch["total_tasks"], batch["successful"], batch["failed"], batch["completion_rate"]) == (
        4,
        2,
        2,
        50,
    )
    assert batch["avg_latency_ms"] == pytest.approx(sum(r["elapsed_ms"] for r in batch["results"]) / 4)
    assert json.loads(json.dumps(batch)) == batch
    assert server.requests[0].json["tools"] == []


def test_a_denied_key_fails_every_task_with_one_request():
    with serving(Reply(status=403)) as server:
        batch = AgentEvaluator("k", server.url).evaluate_batch([TASK] * 3, concurrency=1)
    assert (batch["failed"], [r["attempts"] for r in batch["results"]], len(server.requests)) == (
        3,
        [1, 0, 0],
        1,
    )


def test_an_empty_batch():
    batch = AgentEvaluator("k", "http://127.0.0.1:1").evaluate_batch([])
    assert (batch["total_tasks"], batch["completion_rate"], batch["results"]) == (0, None, [])


def test_a_request_times_out():
    with serving(Reply({"result": "ok"}, delay=20), OK) as server:
        assert AgentEvaluator("k", server.url).timeout == 30
        result = AgentEvaluator("k", server.url, timeout=0.5).run_agent_task(TASK)
    assert (result["success"], result["attempts"], result["error"]) == (False, 1, "no reply within 0.5 s")


def test_mistakes(monkeypatch):
    monkeypatch.delenv("TRIALBOOK_BASE_URL", raising=False)
    with pytest.raises(TrialbookError, match="TRIALBOOK_BASE_URL"):
        CoTEvaluator("k")
    with pytest.raises(TrialbookError, match="not a URL"):
        AgentEvaluator("k", "localhost")
    with pytest.raises(TrialbookError, match="'description'"):
        AgentEvaluator("k", "http://127.0.0.1:1").run_agent_task({"id": 1})


@pytest.mark.parametrize("task", ["Find it", TASK])
def test_steps(task):
    steps = [
        {"step_number": n, "action": "look", "observation": "seen", "success": n < 4, "duration_ms": 12}
        for n in (1, 2, 3, 4)
    ]
    with serving(Reply({"steps": steps}), OK) as server:
        evaluator = CoTEvaluator("k", server.url)
        result, stepless = (
            evaluator.execute_with_cot_tracking(task),
            evaluator.execute_with_cot_tracking(task),
        )
    assert (result["success"], result["msa"]) == (True, 75)
    assert result["steps"] == [StepResult(**step) for step in steps]
    assert (stepless["steps"], stepless["msa"]) == ([], None)
    assert server.requests[0].path == "/agent/cot-execute"
    assert server.requests[0].json == {
        "task": "Find it",
        "context": {},
        "tools": ["web_search", "calculator"],
    }
