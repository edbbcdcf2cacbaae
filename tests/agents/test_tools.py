"""Typed arguments, and the built-in tools."""

from __future__ import annotations

import datetime
import functools
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from tests.agents.turns import Turn, calling, loop_trial, results_in
from tests.runs import trial_of
from trialbook.agents.tools.built_in import calculator, edit_file, list_files, read_file, write_file
from trialbook.agents.tools.function import BadArguments, Tool, ToolFailed

if TYPE_CHECKING:
    from sqlite3 import Connection

pytestmark = pytest.mark.usefixtures("here")


@dataclass
class Line:
    item: str
    count: int = 1


def order(
    lines: list[Line],
    /,
    day: datetime.date,
    state: Connection,
    speed: Annotated[Literal["slow", "fast"], Field(description="How to ship.")] = "slow",
    tip: int = Field(0, ge=0),
    schema=None,
):
    """Places an order."""
    return lines, day, state, speed, tip, schema


def test_a_signature_becomes_a_schema():
    schema = Tool(order).arguments.schema
    assert (schema["required"], schema["additionalProperties"]) == (["lines", "day"], False)
    assert schema["properties"] == {
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "day": {"type": "string", "format": "date"},
        "speed": {
            "type": "string",
            "enum": ["slow", "fast"],
            "default": "slow",
            "description": "How to ship.",
        },
        "tip": {"type": "integer", "minimum": 0, "default": 0},
        "schema": {"default": None},
    }


def test_arguments_arrive_as_their_types():
    class Trial:
        state = "the state"

    tool = Tool(functools.partial(order))
    checked = tool.arguments.check(
        {"lines": [{"item": "tea", "count": "2"}], "day": "2030-01-02", "schema": [1]}
    )
    called = tool.call(checked.args, checked.kwargs, Trial)
    assert called == ([Line("tea", 2)], datetime.date(2030, 1, 2), "the state", "slow", 0, [1])
    assert checked.given == {"lines": [{"item": "tea", "count": 2}], "day": "2030-01-02", "schema": [1]}
    assert tool.description == "Places an order."


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"lines": [{}]}, "lines.0.item"), ({"tip": -1}, "tip"), ({"state": 1}, "state"), ({"p0": 1}, "p0")],
)
def test_bad_arguments_are_named(changes, words):
    with pytest.raises(BadArguments, match=words):
        Tool(order).arguments.check({"lines": [], "day": "2030-01-02", **changes})


def test_a_tool_with_free_keywords_cannot_be_given_its_state():
    trial, _ = loop_trial(
        calling("free", x=1, state="mine"),
        Turn("ok"),
        tools={"free": lambda state, **more: state},
        setup=lambda: "real",
    )
    assert trial.steps[1].output != "mine"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("(17 + 25) * 2", 84),
        ("0.1 + 0.2 - 0.3", 0),
        ("19.90 × 3", 59.7),
        ("1 + 2^3", 9),
        ("3 ** 50", 3**50),
        ("-7 // 2 + 7 % 4", -1),
        ("round(2.675, 2)", 2.68),
        ("round(-2.5)", -3),
        ("sqrt(2) * sqrt(2)", 2),
        ("max(1, floor(pi), 2 ** -1)", 3),
        ("round(1000 * 1.0001 ** 3650, 2)", 1440.49),
    ],
)
def test_the_calculator(expression, value):
    assert calculator(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        "1/0",
        "9**9**9",
        "1e999",
        "(-8) ** 0.5",
        "1,000",
        "x",
        "'a' * 3",
        "len([])",
        "pi.real",
        "",
        "-" * 9000 + "1",
    ],
)
def test_the_calculator_refuses(expression):
    with pytest.raises(ToolFailed):
        calculator(expression)


@given(st.lists(st.sampled_from([*"0129.()+-*/%,e", "**", "round(", "log(", "exp("]), max_size=14))
def test_the_calculator_gives_a_number_or_its_own_error(pieces):
    try:
        assert isinstance(calculator("".join(pieces)), int | float)
    except ToolFailed as error:
        assert str(error)


def test_the_file_tools(here):
    write_file("notes/a.txt", "one\r\ntwö\r\ntwö!\r\n", workdir=here)
    edit_file("notes/a.txt", "one", "1", workdir=here)
    assert read_file("notes/a.txt", workdir=here) == "1\r\ntwö\r\ntwö!\r\n"
    assert read_file(str(here / "notes/a.txt"), 2, 2, workdir=here) == "twö\r\n"
    assert list_files(workdir=here) == "notes/\nnotes/a.txt"
    os.mkfifo(here / "pipe")
    for words, tool, *arguments in [
        ("2 times", edit_file, "notes/a.txt", "twö", ""),
        ("does not hold", edit_file, "notes/a.txt", "three", ""),
        ("ends at line 3", read_file, "notes/a.txt", 4),
        ("^b.txt: No such file", read_file, "b.txt"),
        ("Is a directory", write_file, "notes", ""),
        ("not an ordinary file", read_file, "pipe"),
    ]:
        with pytest.raises(ToolFailed, match=words):
            tool(*arguments, workdir=here)


@pytest.mark.parametrize(
    "path", ["../outside/a", "{outside}/a", "link", "folder/a", "folder/new", "dangling", "loop/../link"]
)
def test_the_file_tools_stay_in_the_work_folder(here, path):
    work, outside = here / "work", here / "outside"
    work.mkdir()
    write_file("outside/a", "kept", workdir=here)
    for name, target in {
        "link": outside / "a",
        "folder": outside,
        "dangling": outside / "b",
        "loop": "loop",
    }.items():
        (work / name).symlink_to(target)
    for tool, *arguments in [(read_file,), (list_files,), (write_file, "x"), (edit_file, "kept", "x")]:
        with pytest.raises(ToolFailed, match="outside the work folder"):
            tool(path.format(outside=outside), *arguments, workdir=work)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"a": "kept"}
    assert list_files(workdir=work) == "dangling\nfolder\nlink\nloop"


def test_the_shell_and_the_file_tools_share_the_work_folder():
    trial, requests = loop_trial(
        calling("write_file", path="b.txt", text="two\n"),
        calling("bash", command="cat a.txt b.txt > c.txt; echo out; echo err >&2; echo again"),
        calling("read_file", path="c.txt"),
        calling("bash", command="echo oh; exit 3"),
        calling("bash", command="echo early; sleep 30", timeout=1),
        calling("bash", command="seq 100000"),
        Turn("ok"),
        task={"expect": "ok", "files": {"a.txt": "one\n"}},
        tools={"bash": "shell", "read_file": "read_file", "write_file": "write_file"},
    )
    *results, long = results_in(requests[-1])
    assert results == [
        "wrote b.txt",
        "out\nerr\nagain\n",
        "one\ntwo\n",
        "Error: the command exited with code 3\noh",
        "Error: the command was ended after 1 s\nearly",
    ]
    assert (long[:4], long[-7:], "[548,895 characters left out]" in long) == ("1\n2\n", "100000\n", True)
    assert (trial.answer, trial.faults, trial.steps[7].output) == ("ok", 0, "oh")


@pytest.mark.parametrize("sandbox", [{}, "off"])
def test_the_shell_has_no_key(sandbox, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "made-up-key")
    turns = calling("shell", command="echo ${MODEL_KEY:-none}"), Turn("ok")
    _, requests = loop_trial(*turns, agent={"key_env": "MODEL_KEY"}, tools=["shell"], sandbox=sandbox)
    assert results_in(requests[1]) == ["none\n"]


def test_a_python_agents_command_ends_with_its_trial(here):
    def agent(prompt, trial):
        trial.call("shell", f"echo $$ > {here}/pid; exec sleep 30")

    trial = trial_of(agent, tools=["shell"], sandbox="off", timeout=1.5)
    assert trial.status == "timeout"
    with pytest.raises(ProcessLookupError):
        os.kill(int((here / "pid").read_text()), 0)


def test_the_handle_describes_tools_for_an_agents_own_model():
    trial = trial_of(lambda prompt, trial: trial.schemas[0]["parameters"]["required"], tools=["calculator"])
    assert trial.answer == '["expression"]'
