"""An exported trajectory is valid ATIF, shows other tools everything, and reads back as the same trial."""

import io
import json
from contextlib import ExitStack
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.samples import inspect_log, write
from tests.formats.test_log_transcripts import PNG_URL, at, delegating_sample
from trialbook.api.export import export
from trialbook.api.load import load_trials
from trialbook.formats.base import Reading
from trialbook.formats.files import File, Place
from trialbook.formats.logs.atif import AtifFormat
from trialbook.formats.logs.atif_export import to_atif
from trialbook.formats.options import Limits, Options
from trialbook.records.errors import TrialbookError
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Step, Trial

ROW = dict.fromkeys(("criteria_met", "criteria_total", "gate"))
ANY_STEP = {"step_id", "source", "message", "timestamp", "observation", "llm_call_count", "extra"}
AGENT_ONLY = {"model_name", "reasoning_content", "tool_calls", "metrics"}

texts = st.sampled_from([None, "", "a", "é\n", '{"a": 1}'])
ids = st.sampled_from([None, "", "c1", "c2"])
names = st.sampled_from(["x", "y"])
values = st.sampled_from([None, "", "a", 0, False, [], [1], {}, {"a": None}, {"input": "a"}])
counts = st.none() | st.integers(0, 9)
amounts = st.sampled_from([None, 0.0, 0.1, 1735732800.1234567])
files = st.builds(
    Attachment,
    st.sampled_from(["image/png", "audio/wav", "application/pdf", "image/*"]),
    texts,
    st.sampled_from([None, b"", b"\xff\x00"]),
    st.sampled_from([None, "", "https://example.org/a.png"]),
)
calls = st.builds(ToolUse, ids, names, values)


def below(count):
    return st.none() | st.integers(0, count - 1) if count else st.none()


@st.composite
def trials(draw):
    trial = Trial("s", "t", 1, prompt=draw(texts), answer=draw(texts), started=draw(amounts))
    trial.expected_actions = draw(st.none() | st.lists(calls, max_size=2))
    for position in range(draw(st.integers(0, 7))):
        role = draw(st.sampled_from(["system", "user", "assistant", "tool"]))
        parent = position - 1 if position and draw(st.booleans()) else draw(below(position))
        parts = tuple(draw(st.lists(files, max_size=2))), tuple(draw(st.lists(calls, max_size=2)))
        trial.messages.append(
            ChatMessage(role, draw(texts), draw(texts), *parts, draw(ids), draw(st.booleans()), parent)
        )
    for position in range(draw(st.integers(0, 5))):
        kind = draw(st.sampled_from(["model", "tool", "model", "tool", "person", "action", "agent"]))
        step = Step(kind, draw(names), draw(values), draw(values), draw(texts), draw(amounts), draw(amounts))
        step.parent, step.message = draw(below(position)), draw(below(len(trial.messages)))
        step.input_tokens, step.cost_usd, step.call_id = draw(counts), draw(amounts), draw(ids)
        trial.steps.append(step)
    return trial


def check_valid(trajectory):
    """The rules of ATIF's specification that an export could break."""
    assert (
        [step["step_id"] for step in trajectory["steps"]] == [*range(1, len(trajectory["steps"]) + 1)] != []
    )
    for step in trajectory["steps"]:
        assert step.keys() <= (ANY_STEP | AGENT_ONLY if step["source"] == "agent" else ANY_STEP)
        assert isinstance(step["message"], str | list)
        assert step.get("llm_call_count") != 0 or not step.keys() & {"metrics", "reasoning_content"}
        datetime.fromisoformat(step.get("timestamp", at(0)))
        asked = step.get("tool_calls", ())
        assert all(call["tool_call_id"] and isinstance(call["arguments"], dict) for call in asked)
        for result in step.get("observation", {}).get("results", ()):
            assert result.get("source_call_id") in {None, *(call["tool_call_id"] for call in asked)}
    nested = trajectory.get("subagent_trajectories", ())
    assert len({each["trajectory_id"] for each in nested}) == len(nested)
    for each in nested:
        check_valid(each)


def read_back(trajectory):
    data = json.dumps(trajectory).encode()
    file = File("t.json", lambda: io.BytesIO(data), len(data), Place(Limits(), ExitStack(), lambda *_: None))
    (found,) = AtifFormat().read(file, Reading(Options()))
    found.complete(found.trial)
    return found.trial


@given(trials())
def test_any_trial_is_valid_and_reads_back_the_same(trial):
    trajectory = to_atif(trial, ROW)
    check_valid(trajectory)
    assert read_back(trajectory) == trial


def test_other_tools_see_it_all_without_our_extras(tmp_path):
    export(write(tmp_path / "log.json", inspect_log([delegating_sample()])), tmp_path / "out", "trajectories")
    (path,) = (tmp_path / "out").iterdir()
    trajectory = json.loads(path.read_text())
    system, asked, call, answer = trajectory["steps"]
    assert (system["source"], asked["message"][1]["source"]["path"], answer["message"]) == (
        "system",
        PNG_URL,
        "Cat",
    )
    assert (call["reasoning_content"], call["timestamp"], call["metrics"]["cost_usd"]) == ("Ask.", at(0), 0.5)
    assert path.read_text().count("Be brief.") == 1

    del trajectory["extra"]
    (foreign,) = load_trials(write(tmp_path / "plain.json", trajectory))
    assert [
        (step.kind, step.name, step.parent, step.input_tokens, step.seconds) for step in foreign.steps
    ] == [
        ("model", "m", None, 7, 2),
        ("tool", "ask", None, None, 5),
        ("agent", "looker", 1, None, None),
        ("model", "m", 2, 7, None),
        ("model", "m", None, 7, None),
    ]


def test_an_export_of_the_first_release_still_reads_back():
    call = {"tool_call_id": "call-1", "function_name": "add", "arguments": {"a": 1}}
    steps = [
        {"source": "user", "message": "Add."},
        {
            "source": "agent",
            "tool_calls": [call],
            "observation": {"results": [{"content": "2"}]},
            "extra": {"kind": "tool", "name": "add"},
        },
        {"source": "agent", "message": "2", "extra": {"kind": "model", "name": "m", "input": "Add."}},
    ]
    trial = read_back(
        {"agent": {}, "steps": steps, "extra": {"trialbook": {"trial": {"system": "s", "task": "t"}}}}
    )
    assert (trial.prompt, trial.steps) == (
        "Add.",
        [Step("tool", "add", {"a": 1}, "2"), Step("model", "m", "Add.", "2")],
    )


def test_an_export_that_lost_a_message_is_refused():
    trajectory = to_atif(
        Trial("s", "t", messages=[ChatMessage("user", "a"), ChatMessage("assistant", "b", parent=0)]), ROW
    )
    del trajectory["steps"][0]
    with pytest.raises(TrialbookError, match="Export it again"):
        read_back(trajectory)
