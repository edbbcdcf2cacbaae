import pytest

from trialbook.analysis.diagnosis.causes import cause_of, causes_of
from trialbook.analysis.diagnosis.pooling import pooled_labels
from trialbook.records.transcript import ChatMessage, ToolUse
from trialbook.records.trial import LoggedScore, Trial, Verdict
from trialbook.reporting.translation import translate, using_language

NAMES = ["Ann", "Bo Lind", "Cem", "Dora", "Émile Zola", "Finn"]


def failed(**facts):
    return Trial("s", "task-7", 1, **facts)


def missing(reason, **facts):
    return failed(verdicts=[Verdict("fine", True), Verdict("c", False, reason=reason, **facts)])


@pytest.mark.parametrize(
    ("trial", "label"),
    [
        (failed(), "Failed, with no reason recorded"),
        (failed(reward=0.4), "Earned only partial credit, with no reason recorded"),
        (failed(status="agent_error"), "The agent crashed"),
        (failed(status="timeout", error="no answer within 0.5 s"), "Timed out: no answer within …"),
        (failed(status="refused", error="the model refused: I would rather not."), "Refused"),
        (failed(status="infra_error", error="HTTP 503", passed=True), "Infrastructure error: HTTP 503"),
        (
            failed(
                status="infra_error", error="the model's endpoint failed: HTTP 429. Its answer did not pass."
            ),
            "Infrastructure error: the model's endpoint failed: HTTP 429",
        ),
        (
            failed(status="grader_error", error="criterion 'sum-2': KeyError: 'A7'"),
            "Grader error: criterion 'sum-2': KeyError: …",
        ),
        (failed(status="agent_error", error="EOFError", verdicts=[Verdict("c", False)]), "EOFError"),
        (failed(verdicts=[Verdict("b", False), Verdict("a", False)]), "Missed a, b"),
        (failed(verdicts=[Verdict("a", False), Verdict("noted", False, weight=0)]), "Missed a"),
        (failed(verdicts=[Verdict("a", False), Verdict("rude", True, weight=-1)]), "Missed a. Incurred rude"),
        (failed(verdicts=[Verdict(name, False, reason="late") for name in "ab"]), "Missed a, b (late)"),
        (failed(verdicts=[Verdict(name, False, reason=name) for name in "abcd"]), "Missed a, b, c, d"),
        (failed(verdicts=[Verdict("", False)]), "Missed an unnamed criterion"),
        (failed(verdicts=[Verdict("a", None)]), "No verdict on a"),
        (failed(verdicts=[Verdict("task-7/sum", False)]), "Missed …/sum"),
        (failed(verdicts=[Verdict("test_style", False)]), "Missed test_style"),
        (
            failed(passed=False, verdicts=[Verdict("test_a", False), Verdict("t.py::b", False)]),
            "Missed tests of the task",
        ),
        (failed(logged_scores=[LoggedScore("test_a", "failed", False)]), "Missed tests of the task"),
        (failed(logged_scores=[LoggedScore("f1", "0.0", reason="off by 2")]), "Missed f1 (off by …)"),
        (failed(logged_scores=[LoggedScore("verifier", "0")]), "Failed, with no reason recorded"),
        (missing("The reply is curt.", judge="a-model"), "Missed c"),
        (missing("refunded 30.50 on order A-17"), "Missed c (refunded … on order …)"),
        (missing("AssertionError, at: assert add(1, 2) == 3"), "Missed c (AssertionError)"),
        (
            missing("the command exited with code 2, not 0: one\ntwo"),
            "Missed c (the command exited with code 2)",
        ),
        (missing(f'must contain "{"long " * 300}'), "Missed c (the expected text is missing)"),
    ],
)
def test_a_label_says_why(trial, label):
    assert cause_of(trial) == label


def test_expected_actions_explain_a_wrong_state_and_not_a_wrong_reply():
    call = ToolUse("1", "refund", {"order": "A", "to": "card"})
    facts = {
        "messages": [ChatMessage("assistant", None, tool_calls=(call,))],
        "expected_actions": [ToolUse(None, "refund", {"order": "A", "to": "voucher"})],
    }
    assert cause_of(failed(verdicts=[Verdict("db", False)], **facts)) == (
        "Missed db: called refund with a wrong to"
    )
    assert cause_of(failed(verdicts=[Verdict("outputs", False)], **facts)) == (
        "Missed outputs (it did not tell the user a required fact)"
    )
    # τ-bench logs only the check of the outputs where a task has one, and the cause is the same.
    assert cause_of(failed(verdicts=[Verdict("outputs", True)], **facts)) == cause_of(
        failed(verdicts=[Verdict("actions", False)], **facts)
    )
    assert cause_of(failed(columns={"limit": "steps"}, **facts)) == "Reached its limit: steps"


def pooled(trials):
    """Each trial is of another task."""
    failures = [(str(at), *causes_of(trial)) for at, trial in enumerate(trials)]
    labels = pooled_labels(failures)
    return [labels[label] for _, label, _ in failures]


def test_a_name_that_differs_in_every_task_is_a_particular():
    assert set(pooled([failed(error=f"LookupError: no customer {name}") for name in NAMES])) == {
        "LookupError: no customer …"
    }
    (label,) = set(pooled([missing(f"wrote to {name} twice") for name in NAMES]))
    assert label == "Missed c (wrote to … twice)"
    with using_language("de"):
        assert "Missed" not in translate(label)


@pytest.mark.parametrize("shape", ["{}.lind", "out/{}", "{}.corp.acme.fr", "{}_2.x", "{}/old.dump"])
def test_so_is_a_name_with_dots_or_slashes(shape):
    errors = [f"OSError: {shape.format(name)} is out of reach" for name in ("ann", "bo", "cy", "di", "ed")]
    assert set(pooled([failed(error=error) for error in errors])) == {"OSError: … is out of reach"}


def test_a_common_key_stays_apart_from_the_rare_ones():
    keys = ["name"] * 9 + ["ann", "bo", "cem", "dora", "finn"]
    labels = pooled([failed(error=f"KeyError: '{key}'") for key in keys])
    assert labels == ["KeyError: 'name'"] * 9 + ["KeyError: …"] * 5


def test_an_id_that_happens_to_have_no_digit_joins_the_others():
    ids = ["X7KQ", "9PLM", "AB3D", "QWZK"]
    assert set(pooled([failed(error=f"booking {each} is gone") for each in ids])) == {"booking … is gone"}


@pytest.mark.parametrize(
    "errors",
    [
        [f"HTTP {status} from the shop" for status in (400, 401, 404, 429, 500, 503)],
        [f"{kind}Error: it did not work" for kind in ("Key", "Value", "Type", "OS", "Index", "Name")],
        [f"the {part} is not ready" for part in ("disk", "queue", "cache", "proxy", "index")] * 4,
        ["the disk is full", "the queue is full"],
        [f"{module}.errors.Timeout: it took too long" for module in ("redis", "httpx", "pg", "grpc", "ssh")],
        ["KeyError: 'A1'"] * 5 + ["KeyError: 'name'"],
    ],
)
def test_different_causes_stay_apart(errors):
    assert len(set(pooled([failed(error=error) for error in errors]))) == len(set(errors))


def test_prose_that_is_never_the_same_is_left_out():
    prose = ["Too curt", "It rambles on", "No greeting here", "Why so cold", "Reads like a form letter"]
    labels = pooled([missing(reason) for reason in [*prose, "it is late", "it is late"]])
    assert labels == ["Missed c"] * 5 + ["Missed c (it is late)"] * 2
