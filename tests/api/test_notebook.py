"""What a notebook gets: outcomes in the table, frames of texts, steps and messages, and runs as paths."""

import io
import json
import shlex
import subprocess
import sys

import openpyxl
import polars as pl
import pytest

import trialbook
from tests.formats.samples import write
from tests.manual import blocks
from tests.runs import Reply, serving
from trialbook import TrialbookError
from trialbook.book.database import Header
from trialbook.book.writing import Contents, writing
from trialbook.formats import frames
from trialbook.formats.table import writer
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Step, Trial, Verdict

ENDINGS = ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz"]
ANSWERS = {"right": "a b", "half": "a", "wrong": "=1+1"}


def agent(prompt):
    return ANSWERS[prompt]


def look_up(order: str) -> str:
    """Looks up an order."""
    return f"=shipped {order}"


def chat(content, **more):
    message = {"role": "assistant", "content": content, **more}
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    return Reply({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


def suite(name="s", **more):
    criteria = [{"id": "a", "contains": "a", "gate": True}, {"id": "b", "contains": "b"}]
    tasks = [{"id": task, "prompt": task, "criteria": criteria} for task in (*ANSWERS, "crash")]
    return {"systems": [{"name": name, "agent": {"python": agent}}], "tasks": tasks, **more}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trialbook.run(suite(), book=tmp_path_factory.mktemp("run") / "a.db")


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Two runs whose own judge passes every answer, and the first as a judge who fails them all grades it."""
    folder = tmp_path_factory.mktemp("judged")
    tasks = [{"id": task, "prompt": task, "criteria": [{"judge": "It is kind."}]} for task in ANSWERS]
    tasks.append({"id": "checked", "prompt": "wrong", "expect": "2"})

    def verdict(request):
        return chat(json.dumps({"reason": "I read it.", "met": request.json["model"] == "mild"}))

    with serving(verdict) as server:
        judges = [{"model": "mild", "openai": server.url}]
        runs = [
            trialbook.run(suite(name, tasks=tasks, judges=judges), book=folder / f"{name}.db")
            for name in "ab"
        ]
        yield *runs, trialbook.grade(runs[0], {"name": "harsh", "model": "harsh", "openai": server.url})


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    def model(request):
        if request.json["messages"][-1]["role"] == "tool":
            return chat("It has shipped.")
        function = {"name": "look_up", "arguments": '{"order": "A1"}'}
        return chat(None, tool_calls=[{"id": "c1", "type": "function", "function": function}])

    with serving(model) as server:
        system = {"name": "s", "model": "m", "agent": {"openai": server.url}}
        tasks = [{"id": task, "prompt": "Where is A1?", "expect": "x"} for task in "ab"]
        book = tmp_path_factory.mktemp("talk") / "talk.db"
        return trialbook.run({"systems": [system], "tasks": tasks, "tools": [look_up]}, book=book)


def figures(data, **choices):
    return trialbook.score(data, **choices).to_dict()["systems"]


# Outcomes.


def test_the_table_says_who_passed(run):
    expected = [("right", True, 1), ("half", False, 0.5), ("wrong", False, 0), ("crash", False, 0)]
    out = io.BytesIO()
    trialbook.export(run, out, format="jsonl")
    tables = run.table, trialbook.load(run.book)
    for frame in (*(table.frame for table in tables), pl.read_ndjson(out.getvalue())):
        assert frame.select("task", "passed", "reward").rows() == expected


MIXED = [
    {"system": "s", "task": "reward", "reward": 0.6},
    {"system": "s", "task": "passed", "passed": True},
    {"system": "s", "task": "counts", "criteria_met": 1, "criteria_total": 3, "gate": True},
    {"system": "s", "task": "gate", "reward": 1.0, "gate": False},
    {"system": "s", "task": "gate", "status": "timeout"},
    {"system": "s", "task": "refused", "status": "refused"},
    {"system": "s", "task": "outage", "status": "infra_error"},
    {"system": "s", "task": "no grade"},
    {"system": "ungraded", "task": "reward"},
    {"system": "ungraded", "task": "gate", "status": "timeout"},
]


def test_a_trial_that_nothing_graded_stays_null(tmp_path):
    frame = trialbook.load(write(tmp_path / "t.jsonl", MIXED)).frame
    assert frame["passed"].to_list() == [False, True, False, False, False, False, None, None, None, None]
    assert frame["reward"].to_list() == [0.6, 1, 1 / 3, 1, 0, 0, None, None, None, None]


@pytest.mark.parametrize("form", [*ENDINGS, "table", "frame", "dicts"])
def test_filled_outcomes_move_no_figure(tmp_path, form):
    source = write(tmp_path / "t.jsonl", MIXED)
    table = trialbook.load(source)
    copy = {"table": table, "frame": table.frame, "dicts": table.frame.to_dicts()}.get(form)
    if copy is None:
        trialbook.export(table, copy := tmp_path / f"out.{form}")
    for choices in ({}, {"pass_at": 0.5}, {"errors": "exclude"}, {"scheme": "gated"}):
        assert figures(copy, **choices) == figures(source, **choices)


def test_filled_outcomes_do_not_overrule_a_judge(judged):
    first, _, harsh = judged
    assert harsh.table.frame["passed"].to_list() == [False] * 4
    assert trialbook.load(harsh).frame.equals(trialbook.load(first, judge="harsh").frame)
    assert trialbook.load([harsh]).frame["passed"].to_list() == [False] * 4
    assert trialbook.judges(first).to_dict() == trialbook.judges(first.book).to_dict()
    assert [each.score.value for each in trialbook.score(first, harsh).systems] == [0.75, 0]
    with pytest.raises(TrialbookError, match="different judges"):
        trialbook.load(first, harsh)


def test_a_changed_table_counts_as_it_was_changed(run):
    def passes(frame):
        return trialbook.score(frame).systems[0].score.value

    frame = run.table.frame
    assert passes(frame.with_columns(passed=pl.col("task") != "crash")) == 0.75
    assert passes(frame.with_columns(pl.col("criteria").list.head(1))) == 0.5
    assert passes(frame.drop("criteria")) == 0.25


# Texts, steps and messages.


@pytest.mark.parametrize("ending", ENDINGS)
def test_texts_come_on_request_and_read_back(run, tmp_path, ending):
    assert "answer" not in run.table.frame.columns
    frame = trialbook.load(run, texts=True).frame
    assert frame.select("prompt", "answer").rows() == [*ANSWERS.items(), ("crash", None)]
    assert [(each["criterion"], each["met"]) for each in frame["reasons"][1]] == [("a", True), ("b", False)]
    assert frame["reasons"][1][1]["reason"]

    trialbook.export(run, path := tmp_path / f"out.{ending}", texts=True)
    assert trialbook.load(path, texts=True).frame["answer"].to_list() == frame["answer"].to_list()
    assert figures(path) == figures(run)


def test_a_tasks_own_answer_column_is_not_taken_for_the_agents(tmp_path):
    task = {"id": "t", "prompt": "half", "expect": "b", "columns": {"answer": "b"}}
    run = trialbook.run(suite(tasks=[task]), book=tmp_path / "b.db")
    assert trialbook.load(run, texts=True).frame.select("answer", "source_answer").row(0) == ("a", "b")


def test_frames_of_steps_and_messages(talk, run):
    messages = trialbook.load_messages(talk, task="b").filter(pl.col("role") != "system")
    assert messages.select("task", "role", "content").rows() == [
        ("b", "user", "Where is A1?"),
        ("b", "assistant", None),
        ("b", "tool", "=shipped A1"),
        ("b", "assistant", "It has shipped."),
    ]
    assert messages["tool_calls"][1][0] == {"id": "c1", "name": "look_up", "arguments": '{"order": "A1"}'}
    steps = trialbook.load_steps([talk, run], task="a")
    assert steps.select("kind", "input_tokens").rows() == [("model", 7), ("tool", None), ("model", 7)]
    assert steps.select("input", "output").row(1) == ('{"order": "A1"}', "=shipped A1")
    assert trialbook.load_steps(run).schema == steps.schema


@pytest.mark.parametrize("what", ["steps", "messages"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_steps_and_messages_are_exported_in_batches(talk, run, tmp_path, monkeypatch, what, ending):
    whole = getattr(trialbook, f"load_{what}")(talk)
    monkeypatch.setattr(frames, "_BATCH_ROWS", 4)
    path = tmp_path / f"out.{ending}"
    assert trialbook.export(talk, path, what).count == whole.height
    if ending == "xlsx":
        names, *rows = openpyxl.load_workbook(path).active.iter_rows(values_only=True)
        found = pl.DataFrame(rows, names, orient="row")
    elif "sv" in ending:
        found = pl.read_csv(path, separator="\t" if ending == "tsv" else ",")
    else:
        found = pl.read_parquet(path) if ending == "parquet" else pl.read_ndjson(path, schema=whole.schema)
        assert found.equals(whole)
    assert found.columns == whole.columns
    assert found.select("task", "position").rows() == whole.select("task", "position").rows()
    texts = found["output" if what == "steps" else "content"]
    assert ("'=shipped A1" if "sv" in ending else "=shipped A1") in texts
    # The file may well be saved in the folder of the runs.
    assert trialbook.load(tmp_path, run).frame.height == 4


def tau_bench(path, trials, *texts):
    said = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    return write(
        path, [{"task_id": at, "reward": 1, "info": {}, "traj": said, "trial": 0} for at in range(trials)]
    )


def test_frames_come_from_logs_too(tmp_path):
    log = tau_bench(tmp_path / "log.json", 2, "Hi", "Hello")
    task = trialbook.load(log).frame["task"][1]
    assert trialbook.load_messages(log, task=task)["content"].to_list() == ["Hi", "Hello"]
    assert trialbook.load_steps(log)["kind"].to_list() == ["model", "model"]
    assert trialbook.load(log, texts=True).frame.select("prompt", "answer").row(0) == ("Hi", "Hello")


def test_a_workbook_cuts_long_texts_and_says_so(tmp_path):
    texts = ["x" * 40_000, "😀" * 20_000, "<r><t>bold</t></r>"]
    done = trialbook.export(tau_bench(tmp_path / "log.json", 1, *texts), tmp_path / "m.xlsx", "messages")
    assert [notice.params["count"] for notice in done.warnings if notice.code == "cells-cut"] == [2]
    cells = [row[6] for row in openpyxl.load_workbook(tmp_path / "m.xlsx").active.iter_rows(values_only=True)]
    assert cells[1:] == ["x" * 32_759 + " [… cut]", "😀" * 16_379 + " [… cut]", texts[2]]


def test_what_cannot_be_exported_is_refused(talk, run, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_XLSX_ROWS", 5)
    for data, choices, message in [
        (talk, {"what": "messages"}, "A sheet holds 5 rows"),
        (run, {"what": "steps"}, "have no steps"),
        (talk.table, {"what": "steps"}, "give runs"),
        (talk, {"what": "labels", "texts": True}, "does not apply"),
        (talk, {"what": "mesages"}, "messages"),
    ]:
        with pytest.raises(TrialbookError, match=message):
            trialbook.export(data, tmp_path / "out.xlsx", **choices)
    assert not list(tmp_path.iterdir())


def test_the_command_exports_them(talk, cli, tmp_path):
    assert "Wrote 6 steps" in cli("export", talk.book, "--what", "steps", "-o", tmp_path / "s.csv").err
    cli("export", talk.book, "--texts", "-o", tmp_path / "t.csv")
    assert pl.read_csv(tmp_path / "t.csv")["answer"].to_list() == ["It has shipped."] * 2


def long_book(path, count):
    """A book with 1 MB of distinct text in each trial."""
    tasks = [{"id": f"t{at}", "prompt": "p"} for at in range(count)]
    header = Header("id", "suite", 0.0, "0", {}, {}, trials=1)
    with writing(
        path, Contents(header, [{"name": "s"}], tasks, [("s", task["id"]) for task in tasks])
    ) as book:
        for task in tasks:
            texts = [f"{task['id']} {at} " + "word " * 2_000 for at in range(100)]
            trial = Trial("s", task["id"], 1, verdicts=[Verdict("c", True)])
            trial.messages = [ChatMessage("user", text) for text in texts]
            trial.steps = [Step("tool", "read", output=text) for text in texts]
            book.add_all([(trial, False)])
    return path


@pytest.fixture(scope="module")
def long_books(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    return [long_book(folder / f"{count}.db", count) for count in (60, 300)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize(
    ("what", "ending"), [("messages", "parquet"), ("messages", "jsonl"), ("steps", "csv"), ("steps", "xlsx")]
)
def test_an_exports_memory_does_not_grow_with_the_book(long_books, tmp_path, what, ending):
    script = "import sys, trialbook; trialbook.export(*sys.argv[1:]); print(open('/proc/self/status').read())"
    peaks = []
    for book in long_books:
        command = [sys.executable, "-c", script, book, tmp_path / f"out.{ending}", what]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]) // 1024)
    print(f"{what} as {ending}: {peaks[0]} MiB for 60 MB of text, and {peaks[1]} MiB for 300 MB")
    assert peaks[1] - peaks[0] < 30


def test_the_guides_examples(cli):
    page, names = "docs/guides/notebooks.md", {}
    cli("init")
    for block in blocks(page, "python"):
        if "scan_parquet" in block:
            assert cli(*shlex.split(blocks(page, "sh")[0])[1:]).code == 0
        exec(block, names)
    assert not any(names[frame].is_empty() for frame in ("by_task", "verdicts", "by_tool", "slowest"))


# Runs in place of paths.


def exported(data, what):
    trialbook.export(data, out := io.BytesIO(), what)
    return out.getvalue()


def failed_again(data):
    tasks = [{"id": task, "prompt": "right", "expect": "a b"} for task in ("right", "checked")]
    return trialbook.run(suite("a", tasks=tasks), only_failed=data).table.frame["task"].to_list()


TAKES_ONE = {"grade": lambda data: trialbook.grade(data).to_dict(), "only_failed": failed_again}
TAKES_SEVERAL = {
    "load": lambda data: trialbook.load(data).frame.rows(),
    "load texts": lambda data: trialbook.load(data, texts=True).frame.rows(),
    "load_steps": lambda data: trialbook.load_steps(data).rows(),
    "load_messages": lambda data: trialbook.load_messages(data).rows(),
    "export": lambda data: exported(data, "trials"),
    "export labels": lambda data: exported(data, "labels"),
    "show task": lambda data: trialbook.show(data, task="checked").to_dict(),
    "bridge": lambda data: trialbook.bridge(data, "reward", "pass@1").to_dict(),
    "check": lambda data: trialbook.check(data, baseline=data).to_dict(),
    "plan": lambda data: trialbook.plan(data, system="a").to_dict(),
    "report": lambda data: trialbook.report(data).to_markdown(),
    **{
        name: lambda data, name=name: getattr(trialbook, name)(data).to_dict()
        for name in ("score", "compare", "show", "judges", "history", "audit", "choose")
    },
}


@pytest.mark.parametrize("name", [*TAKES_ONE, *TAKES_SEVERAL])
def test_runs_are_taken_wherever_paths_are(judged, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, _ = judged
    call = (TAKES_ONE | TAKES_SEVERAL)[name]
    if name != "compare":
        assert call(first) == call([first]) == call(first.book)
    if name in TAKES_ONE:
        with pytest.raises(TrialbookError, match="takes one book or run, and 2 were given"):
            call([first, second])
    else:
        assert call([first, second]) == call((first, str(second.book))) == call([first.book, second.book])
