"""How a trial's messages and steps are shown as one list."""

import json
import re
from textwrap import dedent

from tests.reporting.shown_trials import chain
from trialbook.api.show import TrialDetail
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Step, Trial


def detail(trial):
    outcome = {"system": "s", "task": "t", "trial": 1, "status": "ok", "passed": False, "reward": None}
    return TrialDetail(trial, [outcome])


def shown(**fields):
    return detail(Trial("s", "t", 1, **fields)).to_text().split("\n\n", 1)[1]


def delegating():
    """An agent asks a sub-agent, whose first call to its model fails, and then answers."""
    photo = Attachment("image/png", "r.png", b"\x89PNG")
    calls = ToolUse("c1", "ask_expert", {"q": "Refund?"}), ToolUse("c2", "refund", {"order": "A1"})
    messages = [
        ChatMessage("user", "Refund A1.", attachments=(photo,)),
        ChatMessage("assistant", reasoning="I should ask.", tool_calls=calls, parent=0),
        ChatMessage("system", "You are an expert."),
        ChatMessage("assistant", "Go ahead.", parent=2),
        ChatMessage("tool", "The expert agrees.", tool_call_id="c1", parent=1),
        ChatMessage("tool", "No such order", tool_call_id="c2", is_error=True, parent=4),
        ChatMessage("assistant", "I could not.", parent=5),
    ]
    steps = [
        Step("model", "big", input_tokens=20, output_tokens=5, cost_usd=0.02, message=1),
        Step("tool", "ask_expert", {"q": "Refund?"}, "The expert agrees.", seconds=2, message=4),
        Step("agent", "expert", output="Go ahead.", parent=1),
        Step("model", "small", error="HTTP 500", parent=2),
        Step("model", "small", output="Go ahead.", input_tokens=4, parent=2, message=3),
        Step("tool", "refund", {"order": "A1"}, error="No such order", call_id="c2"),
        Step("model", "big", output="I could not."),
    ]
    expected = [ToolUse(None, "refund", {"order": "A-1"})]
    fields = {"prompt": "Refund A1.", "answer": "I could not.", "expected_actions": expected}
    return fields | {"messages": messages, "steps": steps}


def test_messages_and_steps_are_one_list_with_nothing_twice():
    assert shown(**delegating()).partition("\n\nFirst difference")[0] == dedent("""\
        Transcript
          1. user (the prompt)
             > Refund A1.
             files: r.png (image/png)
          2. assistant (big, 20 input tokens, 5 output tokens, $0.0200)
             reasoning: I should ask.
          3. tool ask_expert (2.00 s)
             in: {"q": "Refund?"}
             out: The expert agrees.
              4. agent expert
                  5. system prompt (starts another conversation)
                     > You are an expert.
                  6. model small
                     error: HTTP 500
                  7. assistant (small, 4 input tokens)
                     > Go ahead.
          8. tool refund
             in: {"order": "A1"}
             error: No such order
          9. assistant (big, the answer)
             > I could not.

        Expected actions
          1. tool refund
             in: {"order": "A-1"}""")


def test_a_retry_is_a_branch():
    messages = chain(
        ChatMessage("user", "Hi"), ChatMessage("assistant", "One"), ChatMessage("assistant", "Two", parent=0)
    )
    assert shown(messages=messages).endswith("3. assistant (continues from 1)\n     > Two")


def test_results_without_ids_go_to_their_calls_in_order():
    calls = ToolUse(None, "first"), ToolUse(None, "second")
    said = [ChatMessage("tool", text) for text in ("one", "two", "stray")]
    assert shown(messages=chain(ChatMessage("assistant", tool_calls=calls), *said)).split("\n")[1:] == [
        *("  1. tool first", "     out: one", "  2. tool second", "     out: two"),
        *("  3. tool", "     > stray"),
    ]


def test_steps_whose_parents_form_a_ring_are_still_shown():
    assert "2. tool b" in shown(steps=[Step("tool", "a", parent=1), Step("tool", "b", parent=0)])


def test_json_has_the_messages_without_their_attachments_bytes():
    trial = json.loads(json.dumps(detail(Trial("s", "t", 1, **delegating())).to_dict()))["trial"]
    assert trial["messages"][0]["attachments"] == [
        {"type": "image/png", "name": "r.png", "bytes": 4, "url": None}
    ]
    assert trial["messages"][1] == {
        "role": "assistant",
        "content": None,
        "reasoning": "I should ask.",
        "attachments": [],
        "tool_calls": [
            {"id": "c1", "name": "ask_expert", "arguments": {"q": "Refund?"}},
            {"id": "c2", "name": "refund", "arguments": {"order": "A1"}},
        ],
        "tool_call_id": None,
        "is_error": False,
        "parent": 0,
    }
    assert (trial["steps"][2]["parent"], trial["steps"][0]["cost_usd"]) == (1, 0.02)


def test_the_terminal_cuts_between_words():
    text = shown(answer="alphabet soup " * 999)
    assert "characters; --full shows them" in text
    assert set(re.sub(r"\[….*…\]", "", text, flags=re.DOTALL).split()) == {"Answer", "alphabet", "soup"}
