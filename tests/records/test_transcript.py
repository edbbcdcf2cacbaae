"""A resent history is stored once, whatever the client has done to it."""

from dataclasses import replace

import pytest

from trialbook.records.transcript import Attachment, ChatMessage, ToolUse, Transcript


def system(text="rules"):
    return ChatMessage("system", text)


def user(text):
    return ChatMessage("user", text)


def said(text):
    return ChatMessage("assistant", text)


def asks(call_id, **arguments):
    return ChatMessage("assistant", tool_calls=(ToolUse(call_id, "look", arguments),))


def result(call_id, text):
    return ChatMessage("tool", text, tool_call_id=call_id)


def call(transcript, history, reply):
    return transcript.add_reply([replace(reply)], transcript.add_history(map(replace, history)))


def outline(transcript):
    return [(message.content, message.parent) for message in transcript.messages]


@pytest.mark.parametrize(
    "resent",
    [
        {"reasoning": None},
        {"content": None},
        {"content": "Let me \nlook.\n"},
        {"tool_calls": (ToolUse("c", "look", {"b": [2.0], "a": 1, "unset": None}),)},
        {"tool_calls": (ToolUse(None, "look", {"a": 1, "b": [2]}),)},
        {"tool_calls": (ToolUse("the-clients-own", "look", {"a": 1, "b": [2]}),)},
    ],
)
def test_a_message_in_another_form_is_the_same_message(resent):
    transcript, reply = Transcript(), replace(asks("c", a=1, b=[2]), content="Let me look.", reasoning="hm")
    call(transcript, [user("go")], reply)
    call(transcript, [user("go"), replace(reply, **resent), result("c", "found")], said("done"))
    assert outline(transcript) == [("go", None), ("Let me look.", 0), ("found", 1), ("done", 2)]
    assert transcript.messages[1].reasoning == "hm"


def test_what_is_said_twice_is_kept_twice():
    transcript, history = Transcript(), []
    for _ in range(4):
        call(transcript, history := [*history, user("again")], said("ok"))
        history.append(said("ok"))
    assert outline(transcript) == [(("again", "ok")[at % 2], at - 1 if at else None) for at in range(8)]


def test_a_given_history_keeps_its_repeats():
    transcript = Transcript()
    for _ in range(2):
        assert transcript.add_history([user("a"), said("b"), user("a"), said("b"), user("a")]) == 4
    assert len(transcript.messages) == 5


def test_images_tell_messages_apart():
    transcript = Transcript()
    for data in (b"1", b"2", b"1"):
        transcript.add_history(
            [ChatMessage("user", "see", attachments=(Attachment("image/png", data=data),))]
        )
    assert [message.attachments[0].data for message in transcript.messages] == [b"1", b"2"]


REWRITES = {
    "a window": (lambda turns, at: [system(), user("go"), *turns[-4:]], 0),
    "a window that starts at a result": (lambda turns, at: [system(), user("go"), *turns[-3:]], 0),
    "a system prompt with the time": (lambda turns, at: [system(f"it is {at}"), user("go"), *turns], 19),
    "a summary": (
        lambda turns, at: [system(), user("so far" if at > 9 else "go"), *turns[16 * (at > 9) :]],
        1,
    ),
    "a reminder at the end": (lambda turns, at: [system(), user("go"), *turns, user("be brief")], 20),
    "cleared results": (
        lambda turns, at: [
            *(system(), user("go")),
            *(replace(m, content="gone") if m.role == "tool" else m for m in turns[:-2]),
            *turns[-2:],
        ],
        18,
    ),
}


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize("how", REWRITES)
def test_a_rewritten_history_adds_only_what_is_new(how, with_ids):
    (rewrite, extra), transcript, turns = REWRITES[how], Transcript(), []
    for at in range(20):
        call_id = f"c{at}" if with_ids else None
        call(transcript, rewrite(turns, at), asks(call_id, page=at))
        turns += [asks(call_id, page=at), result(call_id, f"page {at}")]
    assert len(transcript.messages) == 2 + 20 + 19 + extra
    pages = [m for m in transcript.messages if m.role == "tool" and m.content != "gone"]
    assert [transcript.messages[m.parent].tool_calls[0].arguments["page"] for m in pages] == list(range(19))


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_window_over_one_repeated_call_keeps_each_result_with_its_call(with_ids):
    transcript, turns = Transcript(), []
    for at in range(8):
        call_id = f"c{at}" if with_ids else None
        call(transcript, [user("go"), *turns[-2:]], asks(call_id))
        turns += [asks(call_id), result(call_id, f"{at}%")]
    assert [message.parent for message in transcript.messages] == [None, *range(15)]


def test_retries_and_sub_agents_are_branches():
    transcript = Transcript()
    call(transcript, [system("lead"), user("go")], said("first try"))
    call(transcript, [system("lead"), user("go")], said("second try"))
    call(transcript, [system("helper"), user("go")], said("helped"))
    call(transcript, [system("lead"), user("go"), said("first try"), user("more")], said("done"))
    assert outline(transcript) == [
        *[("lead", None), ("go", 0), ("first try", 1), ("second try", 1)],
        *[("helper", None), ("go", 4), ("helped", 5), ("more", 2), ("done", 7)],
    ]
