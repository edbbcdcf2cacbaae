"""Every log gives its whole transcript, with steps that point into it."""

import base64
import json
import tracemalloc

import pytest

from tests.formats import samples
from tests.formats.samples import KEY, harbor_job, harbor_trial, inspect_log, inspect_sample, write, zipped
from trialbook.api.load import load, load_trials, stream_in_full
from trialbook.formats.logs.conversation import Conversation
from trialbook.records.transcript import Attachment, ToolUse
from trialbook.records.trial import is_action

PNG = b"\x89PNG\r\n\x1a\n\x00picture"
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
NOON = 1735732800.0


def at(second):
    return f"2025-01-01T12:00:{second:02}+00:00"


def told(trial):
    return [(message.role, message.content, message.parent) for message in trial.messages]


def nesting(trial):
    return [(step.kind, step.name, step.parent, step.message) for step in trial.steps]


def user(content):
    return {"role": "user", "content": content}


def model_event(span, sent, reply, **more):
    output = {
        "choices": [{"message": reply}],
        "usage": {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9, "total_cost": 0.5},
    }
    return {"event": "model", "model": "m", "span_id": span, "input": sent, "output": output, **more}


def delegating_sample():
    """An agent asks a sub-agent through a tool, and a model grades the answer."""
    asked = [
        {"role": "system", "content": "attachment://0"},
        user([{"type": "text", "text": "What is it?"}, {"type": "image", "image": "attachment://1"}]),
    ]
    thought = [
        {"type": "reasoning", "reasoning": "Ask."},
        {"type": "reasoning", "reasoning": "c2VjcmV0", "redacted": True},
    ]
    call = {
        "role": "assistant",
        "content": thought,
        "tool_calls": [{"id": "c", "function": "ask", "arguments": {"q": "attachment://2"}}],
    }
    result, answer = (
        {"role": "tool", "tool_call_id": "c", "content": "A cat."},
        {"role": "assistant", "content": "Cat"},
    )
    events = [
        model_event(None, asked, call, timestamp=at(0), completed=at(2)),
        {"event": "span_begin", "id": "t", "type": "tool", "name": "ask"},
        {
            "event": "tool",
            "id": "c",
            "function": "ask",
            "result": "A cat.",
            "timestamp": at(2),
            "completed": at(7),
        },
        {
            "event": "span_begin",
            "id": "a",
            "parent_id": "t",
            "type": "agent",
            "name": "looker",
            "timestamp": at(3),
        },
        model_event("a", [user("attachment://2")], {"role": "assistant", "content": "A cat."}),
        {"event": "span_end", "id": "a", "timestamp": at(6)},
        model_event(None, [*asked, call, result], answer),
        {"event": "span_begin", "id": "s", "type": "scorers", "name": "scorers"},
        model_event("s", [user("Grade it.")], {"role": "assistant", "content": "C"}),
    ]
    attachments = {"0": "Be brief.", "1": PNG_URL, "2": "Look."}
    return inspect_sample(
        1, 1, "C", messages=[*asked, call, result, answer], events=events, attachments=attachments
    )


def in_chunks(sample):
    """The sample as Inspect stores a large one: events refer to ranges of one pool of messages."""
    pool = []

    def ranges(messages):
        pool.extend(message for message in messages if message not in pool)
        return [[pool.index(message), pool.index(message) + 1] for message in messages]

    events = [
        e | {"input": [], "input_refs": ranges(e["input"])} if "input" in e else e for e in sample["events"]
    ]
    shell = {key: sample[key] for key in ("id", "epoch", "input", "scores")} | {
        "message_refs": ranges(sample["messages"])
    }
    parts = {
        "sample": shell,
        "messages/0": pool,
        "events/2": events[2:],
        "events/0": events[:2],
        "events/stats": {},
    }
    parts["attachments/0"] = list(sample["attachments"].values())
    members = {f"samples/1_epoch_1/{name}.json": json.dumps(part) for name, part in parts.items()}
    return zipped({"header.json": json.dumps(inspect_log([])), **members})


@pytest.mark.parametrize("form", ["json", "eval", "chunks"])
def test_inspect_events_give_nested_steps_and_branches(tmp_path, form):
    sample = delegating_sample()
    content = {
        "json": inspect_log([sample]),
        "eval": samples.inspect_eval(inspect_log([sample])),
        "chunks": in_chunks(sample),
    }
    (trial,) = load_trials(write(tmp_path / "log", content[form]))
    assert told(trial) == [
        ("system", "Be brief.", None),
        ("user", "What is it?", 0),
        ("assistant", None, 1),
        ("user", "Look.", None),
        ("assistant", "A cat.", 3),
        ("tool", "A cat.", 2),
        ("assistant", "Cat", 5),
    ]
    assert trial.messages[1].attachments == (Attachment("image/png", data=PNG),)
    assert (trial.messages[2].reasoning, trial.messages[2].tool_calls) == (
        "Ask.",
        (ToolUse("c", "ask", {"q": "Look."}),),
    )
    assert nesting(trial) == [
        ("model", "m", None, 2),
        ("tool", "ask", None, 5),
        ("agent", "looker", 1, None),
        ("model", "m", 2, 4),
        ("model", "m", None, 6),
    ]
    assert [(step.started, step.seconds) for step in trial.steps[:4]] == [
        (NOON, 2),
        (NOON + 2, 5),
        (NOON + 3, 3),
        (None, None),
    ]
    assert (trial.steps[0].input_tokens, trial.steps[0].cost_usd, trial.steps[0].input, trial.answer) == (
        7,
        0.5,
        None,
        "Cat",
    )


def test_inspect_keeps_a_failed_call_and_a_tool_that_the_provider_ran(tmp_path):
    search = {"type": "tool_use", "id": "w", "name": "search", "arguments": '{"q": 1}', "result": "found"}
    reply = {"role": "assistant", "content": [search, {"type": "text", "text": "Yes."}]}
    events = [
        model_event(None, [user("Go")], {}, error="429", output={}),
        model_event(None, [user("Go")], reply),
    ]
    sample = inspect_sample(1, 1, "C", messages=[user("Go"), reply], events=events)
    (trial,) = load_trials(write(tmp_path / "log.json", inspect_log([sample])))
    assert told(trial) == [("user", "Go", None), ("assistant", "Yes.", 0), ("tool", "found", 1)]
    assert [(s.name, s.input, s.error, s.message) for s in trial.steps] == [
        ("m", None, "429", None),
        ("m", None, None, 1),
        ("search", {"q": 1}, None, 2),
    ]


def atif(name, *steps, **more):
    return {"agent": {"name": name, "model_name": "m"}, "steps": list(steps), **more}


def turn(source, message, **more):
    return {"source": source, "message": message, **more}


def picture(path):
    return {"type": "image", "source": {"media_type": "image/png", "path": path}}


def test_atif_follows_sub_agents_continuations_and_images(tmp_path):
    own = harbor_job(tmp_path, [harbor_trial("a", 1)]) / "a__x" / "agent"
    asked = [{"type": "text", "text": "Go"}, picture("images/1.png")]
    references = [
        {"trajectory_id": "inner"},
        {"trajectory_path": "/logs/agent/other.json"},
        {"trajectory_path": "trajectory.json"},
    ]
    delegates = turn(
        "agent",
        "Asking.",
        timestamp=at(0),
        reasoning_content="Hard.",
        metrics={"prompt_tokens": 5, "cost_usd": 0.25},
        tool_calls=[{"tool_call_id": "c", "function_name": "ask", "arguments": {}}],
        observation={
            "results": [
                {"source_call_id": "c", "content": "Both done.", "subagent_trajectory_ref": references}
            ]
        },
    )
    inner = atif("first", turn("user", "One"), turn("agent", "1"), trajectory_id="inner")
    write(
        own / "trajectory.json",
        atif(
            "loop",
            turn("user", asked),
            delegates,
            subagent_trajectories=[inner],
            continued_trajectory_ref="next.json",
        ),
    )
    write(own / "other.json", atif("second", turn("user", "Two"), turn("agent", "2")))
    write(
        own / "next.json",
        atif(
            "loop",
            turn("user", asked, is_copied_context=True),
            turn("user", "Summary"),
            turn("agent", "Done."),
        ),
    )
    write(own / "images" / "1.png", PNG)
    (trial,) = load_trials(tmp_path)
    assert told(trial) == [
        *[("user", "Go", None), ("assistant", "Asking.", 0), ("tool", "Both done.", 1)],
        *[("user", "One", None), ("assistant", "1", 3), ("user", "Two", None), ("assistant", "2", 5)],
        *[("user", "Summary", 0), ("assistant", "Done.", 7)],
    ]
    assert nesting(trial) == [
        *[
            ("model", "m", None, 1),
            ("tool", "ask", None, 2),
            ("agent", "first", 1, None),
            ("model", "m", 2, 4),
        ],
        *[("agent", "second", 1, None), ("model", "m", 4, 6), ("model", "m", None, 8)],
    ]
    assert (trial.messages[0].attachments, trial.messages[1].reasoning) == (
        (Attachment("image/png", "1.png", PNG),),
        "Hard.",
    )
    assert (trial.steps[0].started, trial.steps[0].cost_usd, trial.steps[1].started, trial.steps_total) == (
        NOON,
        0.25,
        None,
        1,
    )


def test_a_trajectory_cannot_attach_a_file_from_outside_its_folder(tmp_path):
    private = write(tmp_path / "private.png", PNG)
    paths = ["../private.png", str(private), "link.png"]
    path = write(tmp_path / "agent" / "t.json", atif("loop", turn("user", [picture(path) for path in paths])))
    (path.parent / "link.png").symlink_to(private)
    assert [(file.url, file.data) for file in load_trials(path)[0].messages[0].attachments] == [
        (p, None) for p in paths
    ]


def test_tau_bench_gives_the_policy_and_the_expected_actions(tmp_path):
    results = samples.tau_results()
    results[1]["info"]["task"] = {"actions": [{"name": "refund", "kwargs": {"order": 2}}]}
    crashed, solved = load_trials(write(tmp_path / "m-retail.json", results))
    assert [(m.role, m.is_error) for m in solved.messages] == [
        ("system", False),
        ("user", False),
        ("assistant", False),
        ("tool", True),
    ]
    assert (solved.steps[1].call_id, solved.steps[1].message) == ("c", 3)
    assert (crashed.expected_actions, solved.expected_actions) == (
        None,
        [ToolUse(None, "refund", {"order": 2})],
    )


def test_tau2_keeps_the_users_tools_out_of_the_agents_steps(tmp_path):
    results = samples.tau2_results()
    results["info"]["environment_info"]["policy"] = "Be kind."
    actions = [{"name": "reset", "arguments": {}}, {"name": "reboot", "arguments": {}, "requestor": "user"}]
    results["tasks"] = [{"id": "a", "evaluation_criteria": {"actions": actions}}]
    messages = results["simulations"][0]["messages"]
    messages[2] |= {"cost": 0.25, "timestamp": at(5), "generation_time_seconds": 2, "raw_data": {"id": "r1"}}
    messages[2:2] = [
        {"role": "user", "tool_calls": [{"id": "u", "name": "reboot", "arguments": {}}]},
        {"role": "tool", "id": "u", "requestor": "user", "content": "Rebooted."},
    ]
    trial = load_trials(write(tmp_path / "r.json", results))[0]
    assert [m.content for m in trial.messages] == ["Be kind.", "Hi!", "Help.", None, "Rebooted.", "Done."]
    assert (trial.messages[3].tool_calls, trial.expected_actions) == (
        (ToolUse("u", "reboot", {}),),
        [ToolUse(None, "reset", {})],
    )
    (step,) = trial.steps
    assert (step.started, step.seconds, step.input_tokens, step.cost_usd, step.call_id) == (
        NOON + 3,
        2,
        20,
        0.25,
        "r1",
    )


def sdk_history():
    def action(call, second):
        arguments = {"tool_name": "terminal", "action": {"command": call}, "tool_call_id": call}
        return {
            "kind": "ActionEvent",
            "source": "agent",
            "llm_response_id": "r",
            "thought": [{"text": "Two."}],
            "timestamp": at(second),
            **arguments,
        }

    said = {"role": "user", "content": [{"text": "Fix it."}, {"type": "image", "image_urls": [PNG_URL]}]}
    return [
        {"kind": "SystemPromptEvent", "source": "agent", "system_prompt": {"text": "You code."}},
        {"kind": "MessageEvent", "source": "user", "llm_message": said},
        action("ls", 0),
        action("pwd", 1),
        {
            "kind": "ObservationEvent",
            "tool_call_id": "ls",
            "timestamp": at(3),
            "observation": {"content": [{"text": f"a {KEY}"}]},
        },
        {"kind": "AgentErrorEvent", "source": "agent", "tool_call_id": "pwd", "error": "No."},
    ]


def older_history():
    calls = [
        {"id": call, "function": {"name": "terminal", "arguments": json.dumps({"command": call})}}
        for call in ("ls", "pwd")
    ]
    response = {"id": "r", "choices": [{"message": {"content": "Two.", "tool_calls": calls}}]}

    def action(number, call, second):
        about = {"tool_call_id": call, "model_response": response}
        return {
            "id": number,
            "source": "agent",
            "action": "run",
            "timestamp": at(second),
            "tool_call_metadata": about,
        }

    return [
        {"id": 0, "source": "agent", "action": "system", "args": {"content": "You code."}},
        {
            "id": 1,
            "source": "user",
            "action": "message",
            "args": {"content": "Fix it.", "image_urls": [PNG_URL]},
        },
        {"id": 2, "source": "environment", "observation": "agent_state_changed", "content": ""},
        action(3, "ls", 0),
        {
            "id": 4,
            "source": "agent",
            "observation": "run",
            "cause": 3,
            "timestamp": at(3),
            "content": f"a {KEY}",
        },
        action(5, "pwd", 4),
        {"id": 6, "source": "agent", "observation": "error", "cause": 5, "content": "No."},
    ]


@pytest.mark.parametrize("history", [sdk_history, older_history])
def test_openhands_joins_the_calls_of_one_reply(tmp_path, history):
    metrics = {"token_usages": [{"response_id": "r", "prompt_tokens": 9}], "costs": [{"cost": 0.5}]}
    lines = [line | {"history": history(), "metrics": metrics} for line in samples.openhands_output()]
    trial = load_trials(write(tmp_path / "output.jsonl", lines))[0]
    assert [m.content for m in trial.messages] == ["You code.", "Fix it.", "Two.", "a [redacted]", "No."]
    assert trial.messages[1].attachments[0].data == PNG
    assert [(s.input, s.error, s.seconds, s.input_tokens, s.cost_usd, s.message) for s in trial.steps] == [
        (None, None, None, 9, 0.5, 2),
        ({"command": "ls"}, None, 3, None, None, 3),
        ({"command": "pwd"}, "No.", None, None, None, 4),
    ]


def test_promptfoo_reads_a_chat_prompt_and_scrubs_calls_and_files(tmp_path):
    key = "sk-" + "a" * 30
    file = {
        "type": "file",
        "file": {"file_data": f"data:text/plain;base64,{base64.b64encode(key.encode()).decode()}"},
    }
    chat = [
        {"role": "system", "content": "Help."},
        user("1"),
        {"role": "assistant", "content": "2"},
        user([file]),
    ]
    output = [
        {
            "id": "c",
            "type": "function",
            "function": {"name": "log_in", "arguments": json.dumps({"with": key})},
        }
    ]
    row = samples.promptfoo_row("a", True, response={"output": output})
    row["prompt"]["raw"] = json.dumps(chat)
    (trial,) = load_trials(write(tmp_path / "p.json", samples.promptfoo_output([row])))
    assert [m.role for m in trial.messages] == ["system", "user", "assistant", "user", "assistant"]
    assert trial.messages[3].attachments[0].data == b"[redacted]"
    assert trial.messages[4].tool_calls == (ToolUse("c", "log_in", {"with": "[redacted]"}),)
    assert [(step.kind, step.seconds) for step in trial.steps] == [("model", 0.25), ("tool", None)]


def test_only_the_wanted_trials_get_a_transcript(tmp_path, monkeypatch):
    built, build = [], Conversation.__init__
    monkeypatch.setattr(
        Conversation, "__init__", lambda self, trial: built.append(trial.task) or build(self, trial)
    )
    for name, content in samples.FILES.items():
        load(write(tmp_path / name, content))
    assert built == []
    load_trials(tmp_path / "tau2.json", task="telecom/b")
    assert built == ["telecom/b"]


def test_memory_does_not_grow_with_the_transcripts(tmp_path):
    def peak(trials):
        rows = [{"task_id": n, "reward": 1, "traj": [user("." * 200_000)]} for n in range(trials)]
        path = write(tmp_path / "runs.jsonl", rows)
        tracemalloc.start()
        try:
            with stream_in_full([path], {}) as (_, each):
                assert sum(len(trial.messages[0].content) for trial in each) == trials * 200_000
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(60) < 1.3 * peak(25)


@pytest.mark.parametrize("path", ["tau2-bench", "inspect/browser-agent.json", "inspect/two-epochs.eval"])
def test_real_steps_add_up_to_their_trials_figures(shared_data, path):
    for trial in load_trials(shared_data / path):
        assert len(actions := list(filter(is_action, trial.steps))) == (trial.steps_total or 0)
        assert sum(step.error is None for step in actions) == (trial.steps_correct or 0)
        assert sum(step.input_tokens or 0 for step in trial.steps) == (trial.input_tokens or 0)
        assert [message.parent for message in trial.messages] == [None, *range(len(trial.messages) - 1)]
