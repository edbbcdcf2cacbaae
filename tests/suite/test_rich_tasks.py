"""Prompts as messages, attachments, system prompts, and structured `expect` and `context`."""

import base64
import dataclasses
import datetime
import enum
import json
import pickle
import tarfile
from io import BytesIO
from pathlib import Path

import pydantic
import pytest

import trialbook
from tests.grading.judges.judged import DOWN, YES, asked, judge_at, says
from tests.runs import Reply, serving, trial_of, trials_of, write
from trialbook.api.label import Labelling, texts_of
from trialbook.grading.judges.samples import draw
from trialbook.records.errors import TrialbookError
from trialbook.runner.executors.job import pack
from trialbook.runner.resume import identify
from trialbook.suite.loading import load_suite

PNG, PDF = b"\x89PNG a red square", b"%PDF-1.4 an invoice"
PNG_64, PDF_64 = (base64.b64encode(data).decode() for data in (PNG, PDF))
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG_64}", f"data:application/pdf;base64,{PDF_64}"
TASK = {
    "system_prompt": "Be brief.",
    "prompt": [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "Hi."},
        {"role": "user", "content": [{"text": "Total?"}, {"image": "r.png"}], "attachments": "i.pdf"},
    ],
    "expect": "ok",
}
IN_CHAT = [
    {"type": "text", "text": "Total?"},
    {"type": "image_url", "image_url": {"url": PNG_URL}},
    {"type": "file", "file": {"filename": "i.pdf", "file_data": PDF_URL}},
]
EARLIER = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.png").write_bytes(PNG)
    Path("i.pdf").write_bytes(PDF)


def takes_messages(messages):
    return "ok"


def suite_of(task, agent=takes_messages, **more):
    return {"systems": [{"name": "s", "agent": {"python": agent}}], "tasks": [{"id": "a", **task}], **more}


def sent_by_loop(reply, key, **agent):
    with serving(reply) as server:
        agent = {key: server.url, "system_prompt": "You are a clerk.", **agent}
        trial = trial_of(agent, TASK, system={"model": "m"})
    assert (trial.prompt, trial.answer) == ("Total?", "ok")
    assert [message.role for message in trial.messages] == ["system", *["user", "assistant"] * 2]
    assert [(f.name, f.data) for f in trial.messages[3].attachments] == [("r.png", PNG), ("i.pdf", PDF)]
    return server.requests[0].json


def test_the_loop_sends_it_all_as_chat_completions():
    system = {"role": "system", "content": "You are a clerk.\n\nBe brief."}
    assert sent_by_loop(says("ok"), "openai")["messages"] == [
        system,
        *EARLIER,
        {"role": "user", "content": IN_CHAT},
    ]


def test_the_loop_sends_it_all_to_responses():
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}
    body = sent_by_loop(Reply({"output": [said]}), "openai", api="responses")
    assert (body["instructions"], body["input"][:2]) == ("You are a clerk.\n\nBe brief.", EARLIER)
    assert body["input"][2]["content"] == [
        {"type": "input_text", "text": "Total?"},
        {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
        {"type": "input_file", "filename": "i.pdf", "file_data": PDF_URL},
    ]


def test_the_loop_sends_it_all_to_anthropic():
    body = sent_by_loop(Reply({"content": [{"type": "text", "text": "ok"}]}), "anthropic")
    assert (body["system"], body["messages"][:2]) == ("You are a clerk.\n\nBe brief.", EARLIER)
    assert body["messages"][2]["content"][1:] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_64}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF_64}},
    ]


def test_a_python_agent_gets_the_messages_in_openais_shape():
    rich, plain = trials_of(lambda messages: messages, TASK, {"expect": "ok"})
    system = {"role": "system", "content": "Be brief."}
    assert json.loads(rich.answer) == [system, *EARLIER, {"role": "user", "content": IN_CHAT}]
    assert json.loads(plain.answer) == [{"role": "user", "content": "go"}]


def test_with_only_text_prompts_a_function_gets_text_unless_the_suite_asks():
    def typed(messages: list[dict]):
        return repr(messages)

    assert trial_of(lambda messages: messages.upper()).answer == "GO"
    assert trial_of(typed).answer == "'go'"
    assert trial_of({"python": typed, "messages": True}).answer == "[{'role': 'user', 'content': 'go'}]"


@pytest.mark.parametrize(
    ("keys", "part"),
    [
        ({"system_prompt": "Be brief."}, "system prompt"),
        ({"attachments": "r.png"}, "attachments"),
        ({"prompt": [*EARLIER, {"content": "And?"}]}, "earlier turns"),
    ],
)
def test_an_agent_that_would_lose_a_part_is_refused(keys, part):
    with pytest.raises(TrialbookError, match=f"cannot be given a task's {part}. .*`messages`"):
        trial_of(lambda prompt: "ok", {"expect": "ok", **keys})


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ({"attachments": ["gone.png"]}, "gone.png cannot be read: No such file"),
        ({"attachments": ["empty.png"]}, "it is empty"),
        ({"attachments": ["notes.txt"]}, "is no PNG"),
        ({"attachments": ["https://example.invalid/r.png"]}, "Save it beside the suite"),
        ({"attachments": ["data:image/png;base64,%%"]}, "not valid base64"),
        ({"prompt": EARLIER}, "must end with a user's message"),
        ({"prompt": []}, "must end with a user's message"),
        ({"prompt": [{"contnet": "x"}]}, r"prompt\[0\]: unknown key 'contnet'. Did you mean 'content'"),
        ({"prompt": [{"role": "tool", "content": "x"}]}, "cannot hold tool calls"),
        ({"prompt": [{"content": [{"type": "input_audio"}]}]}, "is not understood"),
        (
            {"prompt": [{"role": "system", "content": "x"}, {"content": "y"}], "system_prompt": "z"},
            "Remove one",
        ),
        ({"expect": {"a": object()}}, "not a JSON value"),
    ],
)
def test_mistakes_are_found_before_the_run(keys, mistake):
    Path("empty.png").touch()
    with pytest.raises(TrialbookError, match=mistake):
        load_suite(suite_of({"prompt": "go", "expect": "ok", **keys}))


def test_a_changed_attachment_stops_a_resume_and_a_regrade():
    trialbook.run(suite_of(TASK), book="b.db")
    Path("r.png").write_bytes(PNG + b"!")
    with pytest.raises(TrialbookError, match="task files"):
        trialbook.run(suite_of(TASK), book="b.db", resume=True)
    with pytest.raises(TrialbookError, match="other `attachments`"):
        trialbook.grade("b.db", suite=suite_of(TASK))


def test_a_suite_holds_only_the_paths_and_workers_get_the_files():
    suite = load_suite(suite_of(TASK))
    assert PNG not in pickle.dumps(suite.spec.tasks)
    with tarfile.open(fileobj=BytesIO(pack(suite, identify(suite).tasks, 1))) as archive:
        assert {"r.png", "i.pdf"} <= {Path(name).name for name in archive.getnames()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'id,messages,system_prompt,attachments,expect\na,Total?,Be brief.,"r.png, i.pdf",ok\n'),
        ("t.jsonl", json.dumps({"id": "a", **TASK})),
        ("t.jsonl", json.dumps({"id": "a", **TASK}).replace('"prompt"', '"messages"')),
    ],
)
def test_task_files_have_them_too(name, text):
    write(name, text)
    (task,) = load_suite({**suite_of(TASK), "tasks": name}).spec.tasks
    first, *_, last = task.read_opening(Path())
    assert (task.prompt, first.content, [f.data for f in last.attachments]) == (
        "Total?",
        "Be brief.",
        [PNG, PDF],
    )


def test_beside_a_text_prompt_they_stay_columns_as_they_always_were():
    own = dict.fromkeys(("system_prompt", "attachments", "messages", "attachment", "system_prompts"), "2")
    write("t.csv", f"id,prompt,expect,{','.join(own)}\na,Total?,ok,{','.join(own.values())}\n")
    suite = load_suite({**suite_of(TASK), "tasks": "t.csv"})
    plain = {"id": "a", "prompt": "Total?", "expect": "ok", "columns": own}
    assert identify(suite).tasks == identify(load_suite({**suite_of(TASK), "tasks": [plain]})).tasks
    assert [notice.code for notice in suite.notices] == ["other-columns", "columns-not-given"]
    assert "not given system_prompt, attachments, messages. To" in suite.notices[1].message


def test_beside_messages_a_misspelt_one_is_refused():
    write("t.csv", "id,messages,attachment,expect\na,Total?,r.png,ok\n")
    with pytest.raises(TrialbookError, match="Did you mean 'attachments'"):
        load_suite({**suite_of(TASK), "tasks": "t.csv"})


def test_messages_in_a_csv_need_a_column_of_that_name():
    for column, prompt, notices in (
        ("messages", "Hi", []),
        ("prompt", '[{"content": "Hi"}]', ["messages-as-text"]),
    ):
        write("t.csv", f'id,{column},expect\na,"[{{""content"": ""Hi""}}]",ok\n')
        suite = load_suite({**suite_of(TASK), "tasks": "t.csv"})
        assert (suite.spec.tasks[0].prompt, [notice.code for notice in suite.notices]) == (prompt, notices)


class Kind(enum.Enum):
    REFUND = "refund"


class Ticket(pydantic.BaseModel):
    kind: Kind
    due: datetime.datetime
    amount: float
    tags: set[str]


@dataclasses.dataclass
class Customer:
    name: str
    since: datetime.date


TICKET = Ticket(kind="refund", due="2026-01-02T03:04:05", amount=2, tags={"b", "a", "c"})
AS_JSON = {"amount": 2, "tags": ["a", "b", "c"], "kind": "refund", "due": "2026-01-02T03:04:05"}


@pytest.mark.parametrize("expect", [TICKET, AS_JSON])
def test_structured_answers_are_compared_by_value(expect):
    answers = [TICKET, AS_JSON, f"```json\n{json.dumps(AS_JSON)}\n```", {**AS_JSON, "amount": "2"}, "no"]
    tasks = [{"prompt": str(at), "expect": expect} for at in range(len(answers))]
    trials = trials_of(lambda prompt: answers[int(prompt)], *tasks)
    assert [trial.verdicts[0].met for trial in trials] == [True, True, True, False, False]


def test_unquoted_text_stays_as_typed():
    tasks = "".join(
        f"  - {{id: t{at}, prompt: 007, expect: {e}}}\n" for at, e in enumerate(["19.90", "True", "[1, 007]"])
    )
    suite = load_suite(write("s.yaml", f"systems: [{{name: s, agent: {{python: 'a:b'}}}}]\ntasks:\n{tasks}"))
    assert identify(suite).tasks == [
        {"id": f"t{at}", "prompt": "007", "expect": e} for at, e in enumerate(["19.90", "True", [1, "007"]])
    ]


def test_the_context_can_be_an_object():
    task = {"context": Customer("Ann", datetime.date(2020, 1, 2)), "expect": "ok"}
    trial = trial_of(lambda prompt, trial: trial.context, task)
    assert json.loads(trial.answer) == {"name": "Ann", "since": "2020-01-02"}


def test_a_judge_and_a_person_see_the_context_that_the_agent_had():
    def add_order(context):
        context["order"] = 7

    def spoils_context(prompt, trial):
        trial.context["policy"] = "thirty days"

    task = {
        "prompt": "How long?",
        "context": {"policy": "fourteen days"},
        "criteria": [{"judge": "It is right."}],
    }
    with serving(DOWN, YES) as server:
        suite = suite_of(task, spoils_context, setup=add_order, judges=judge_at(server, tries=1))
        trialbook.run(suite, book="b.db")
        trialbook.grade("b.db", suite=suite)
    assert [asked(each)[0]["context"] for each in server.requests] == [
        {"policy": "fourteen days", "order": 7}
    ] * 2
    draw(Path("b.db"), 1, 0)
    (item,) = Labelling(Path("b.db"), "human").items()
    assert texts_of(item)["context"] == "policy: fourteen days\norder: 7"


def test_the_judge_gets_the_messages_and_their_attachments():
    with serving(YES) as server:
        trialbook.run(suite_of({**TASK, "criteria": [{"judge": "It is right."}]}, judges=judge_at(server)))
    text, *files = server.requests[0].json["messages"][-1]["content"]
    assert files == IN_CHAT[1:]
    assert all(
        words in text["text"] for words in ('"system prompt": "Be brief."', '"agent says": "Hi."', "r.png")
    )


def test_the_judge_reads_the_transcript_without_the_systems_names():
    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": "calculator", "arguments": '{"expression": "1+1"}'},
    }
    calling = Reply(
        {"choices": [{"message": {"role": "assistant", "content": "Wait.", "tool_calls": [call]}}]}
    )
    with serving(calling, says("2")) as model, serving(YES) as judge:
        trial_of(
            {"openai": model.url, "system_prompt": "You are Lamp Bot, run by gpt-x."},
            {"criteria": [{"judge": "It calculated.", "sees": "steps"}]},
            system={"name": "lamp-bot", "model": "gpt-x"},
            tools=["calculator"],
            judges=judge_at(judge),
        )
    assert asked(judge.requests[0])[0]["steps"] == [
        {"system prompt": "You are [name], run by [name]."},
        {"agent says": "Wait."},
        {"tool": "calculator", "input": {"expression": "1+1"}, "output": 2},
        {"agent says": "2"},
    ]
