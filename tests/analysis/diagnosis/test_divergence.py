import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialbook.analysis.diagnosis.divergence import against_expected, first_difference, paired, parting
from trialbook.api.load import load_trials
from trialbook.records.timeline import timeline
from trialbook.records.transcript import ChatMessage, ToolUse, Transcript
from trialbook.records.trial import Step, Trial, Unseen


def trial(*turns, expected=None):
    """A text is the assistant's. A tuple is a call's name, arguments and, if given, its result."""
    talk = Transcript()
    talk.append(ChatMessage("user", "Help me."))
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            talk.append(ChatMessage("assistant", turn))
            continue
        name, arguments, result = (*turn, "done")[:3]
        talk.append(ChatMessage("assistant", tool_calls=(ToolUse(f"c{at}", name, arguments),)))
        talk.append(ChatMessage("tool", result, tool_call_id=f"c{at}", is_error=result.startswith("Error")))
    actions = None if expected is None else [ToolUse(None, *action) for action in expected]
    return Trial("s", "t", 1, messages=talk.messages, expected_actions=actions)


def parts_at(one, other):
    pairs = paired(timeline(one), timeline(other))
    at = parting(pairs)
    return None if at is None else tuple(each and each.number for each in (pairs[at].first, pairs[at].second))


def difference(of):
    return first_difference(of, timeline(of))


FIND, REFUND = ("get_order", {"id": "A"}), ("refund", {"id": "A", "amount": 5})


@pytest.mark.parametrize(
    ("one", "other", "numbers"),
    [
        ([FIND, "Done."], [FIND, "Done."], None),
        ([FIND, REFUND], [FIND, ("refund", {"amount": 5.0, "id": "A", "note": None})], None),
        (["Hello.", FIND, REFUND], ["Hi.", FIND, ("refund", {"id": "A", "amount": 6})], (4, 4)),
        ([FIND, REFUND, "Done."], [REFUND, "Done."], (2, None)),
        ([(*FIND, "at 10:01"), REFUND], [(*FIND, "at 10:02"), ("cancel", {})], (3, 3)),
        ([FIND, "Done."], [(*FIND, "Error: down"), "Sorry."], (2, 2)),
        ([FIND, "It is 4."], [FIND, "It is 5."], (3, 3)),
        ([("think", "a"), FIND], [("think", "b"), REFUND], (3, 3)),
        ([FIND, REFUND], [FIND, FIND, FIND, REFUND], (None, 3)),
        ([("set", {"on": True})], [("set", {"on": 1})], (2, 2)),
    ],
)
def test_two_trials_part_at_the_first_different_action_or_else_the_first_different_word(one, other, numbers):
    assert parts_at(trial(*one), trial(*other)) == numbers


def test_trials_that_have_only_steps_are_compared_by_them():
    one, other = (
        Trial("s", "t", steps=[Step("tool", "open", "a"), Step("action", "click", target)]) for target in "xy"
    )
    assert parts_at(one, other) == (2, 2)


TURNS = st.lists(st.sampled_from([FIND, REFUND, ("refund", {"id": "B"}), "Yes.", "No."]), max_size=8)


@given(TURNS, TURNS)
@settings(max_examples=60, derandomize=True, deadline=None)
def test_pairing_keeps_every_entry_once_and_in_order(one, other):
    first, second = timeline(trial(*one)), timeline(trial(*other))
    pairs = paired(first, second)
    assert [pair.first for pair in pairs if pair.first] == first
    assert [pair.second for pair in pairs if pair.second] == second
    assert (parting(pairs) is None) == (one == other)


@pytest.mark.parametrize(
    ("turns", "at", "detail"),
    [
        ([FIND, ("refund", {"id": "A", "amount": 6})], 3, "refund: amount is 6, expected 5"),
        ([FIND, ("refund", {"id": "A"})], 3, "refund: amount is absent, expected 5"),
        ([FIND, ("transfer_to_human_agents", {})], None, "never called refund"),
        ([("cancel", {}), REFUND], 2, "called cancel, which the task does not expect"),
        ([FIND, REFUND, REFUND], 4, "called refund, which the task does not expect"),
    ],
)
def test_the_first_difference_from_the_expected_actions(turns, at, detail):
    found = difference(trial(*turns, expected=[FIND, REFUND]))
    assert (found.at, found.detail, found.minor) == (at, detail, False)


def test_order_further_look_ups_and_refused_calls_are_no_difference():
    turns = [("refund", {"id": "B"}, "Error: no such order"), REFUND, ("get_user", {}), FIND]
    assert difference(trial(*turns, expected=[FIND, REFUND])) is None


def test_a_missing_look_up_a_wording_or_an_order_is_minor():
    assert difference(trial(REFUND, expected=[FIND, REFUND])).minor
    note = "The customer would like to have the whole amount back"
    assert difference(trial(("note", {"text": "Refund"}), expected=[("note", {"text": note})])).minor
    assert difference(trial(("drop", {"ids": [2, 1]}), expected=[("drop", {"ids": [1, 2]})])).minor


def test_each_expected_action_gets_the_call_most_like_it():
    wanted = [("book", {"to": "A", "seat": 1}), ("book", {"to": "B", "seat": 2})]
    made = trial(("book", {"to": "B", "seat": 2}), ("book", {"to": "A", "seat": 9}), expected=wanted)
    rows = against_expected(made, timeline(made))
    assert [(row.entry.number, row.match) for row in rows] == [(3, "wrong-arguments"), (2, "same")]


def test_calls_that_were_not_seen_are_not_called_missing():
    unseen = trial("Done.", expected=[REFUND])
    unseen.unseen = Unseen("nothing", [])
    assert difference(unseen) is None
    assert difference(Trial("s", "t", expected_actions=unseen.expected_actions)) is None


def test_a_simulated_users_own_call_is_no_action_of_the_agent():
    made = trial("Please restart it.", expected=[])
    made.messages.append(ChatMessage("user", tool_calls=(ToolUse("u", "reboot", {}),), parent=1))
    assert difference(made) is None


def test_the_first_airline_task_of_tau_bench_has_one_wrong_argument(shared_data):
    (first,) = load_trials(shared_data / "tau-bench", task="airline/0", trial=0)
    assert difference(first).detail == "book_reservation: nonfree_baggages is 1, expected 0"
