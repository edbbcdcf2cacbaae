import csv
import io
import json
import os
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trialbook
from tests.runs import Reply, serving
from tests.starters.generated import SEEDS, chat_reply, digest, documented, run_with, snippet
from tests.starters.professional.oracles import ORACLES
from trialbook.starters.professional import baselines, checks
from trialbook.starters.professional.kinds import KINDS
from trialbook.starters.professional.model import always, write_csv
from trialbook.starters.professional.suite import make_task, professional_suite

PAGE = "reference/starters-professional.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


def met(task, folder, saved=None):
    """The ids of the criteria that earn credit, once this is saved as the task's output."""
    if saved is not None:
        output = folder / KINDS[task["domain"]].output
        output.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    return {
        c["id"]
        for c in task["criteria"]
        for result in [
            getattr(checks, c["python"].partition(":")[2])(folder, task["data"], **c.get("args", {}))
        ]
        if result.get("score", result["met"])
    }


def everything(task):
    return {criterion["id"] for criterion in task["criteria"]}


def saved_by(worker, task):
    files = dict(task["files"])

    def call(tool, path, text=None):
        return files[path] if tool == "read_file" else files.update({path: text})

    worker(task["prompt"], SimpleNamespace(task=task["id"], number=1, call=call))
    return files[KINDS[task["domain"]].output]


@pytest.mark.parametrize("domain", KINDS)
def test_for_200_seeds_the_reference_passes_and_idling_earns_nothing(domain, folder, tmp_path):
    kind, answers = KINDS[domain], set()
    for seed in SEEDS:
        task = make_task(domain, 1, seed)
        answers.add(saved := saved_by(baselines.reference, task))
        assert met(task, folder, saved) == everything(task), seed
        # No check reads the answer, so a claim of success is the same as doing nothing.
        assert met(task, tmp_path) == met(task, folder, write_csv(kind.columns, [])) == set(), seed
        assert kind.output not in task["files"] and all(name in task["prompt"] for name in task["files"])
        if domain in ORACLES:
            assert sorted(ORACLES[domain](task["files"])) == sorted(task["data"]["rows"]), seed
    assert len(answers) > 180


@pytest.mark.parametrize("domain", KINDS)
def test_each_rule_that_is_easy_to_overlook_matters(domain):
    drawn = [make_task(domain, 1, seed) for seed in range(20)]
    for overlooked in range(3):
        wrong = 0
        for task in drawn:
            minds = iter(rule != overlooked for rule in range(3)).__next__
            wrong += sorted(KINDS[domain].solve(task["files"], minds)) != sorted(task["data"]["rows"])
        assert wrong >= 4, overlooked


def test_wages_by_hand():
    files = {
        "staff.csv": "employee,hourly_rate,weekly_hours\nE1,20.01,10\n",
        "shifts.csv": "date,employee,start,end\n2025-01-11,E1,09:00,15:00\n2025-01-12,E1,22:00,06:30\n",
    }
    # 6 + 8 hours, of which 4 are overtime and 8 are Sunday's: (14 + 2 + 2) × 20.01.
    assert KINDS["payroll"].solve(files, always) == [["E1", "840", "240", "360.18"]]


def test_the_seed_fixes_the_tasks_and_shows_nowhere():
    public, private = professional_suite(), professional_suite("wombat-7391")
    assert (digest(public), digest(private)) == ("4d6d7ae85fd9", "c8ac1fe1197b")
    assert "wombat" not in json.dumps(private)
    for ours, theirs in zip(public["tasks"], private["tasks"], strict=True):
        assert ours["id"] != theirs["id"] and ours["files"] != theirs["files"]
    assert len(set(Counter(task["domain"] for task in public["tasks"]).values())) == 6
    assert {task["domain"] for task in public["tasks"] if len(task["criteria"]) > 1} == {"finance", "law"}


@pytest.mark.parametrize("domain", KINDS)
def test_layout_is_free_and_values_are_not(domain, folder):
    task, kind = make_task(domain, 1, 0), KINDS[domain]
    rows, text = task["data"]["rows"], io.StringIO()
    padded = [
        [
            f" {cell}{'0' if '.' in cell else '.0'} " if cell and name in kind.numbers else cell
            for name, cell in zip(kind.columns, row, strict=True)
        ]
        for row in rows
    ]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(row[::-1] for row in [kind.columns, *padded[::-1], []])
    assert met(task, folder, text.getvalue().encode("utf-8-sig")) == everything(task)

    first, *rest = rows
    changed = [[*first[:at], first[at] + "1", *first[at + 1 :]] for at in range(len(first))]
    for wrong in (
        [],
        [first, first],
        [first[:-1]],
        [[*first, "x"]],
        [first, ["x"] * len(first)],
        *([row] for row in changed),
    ):
        earned = met(task, folder, write_csv(kind.columns, [*wrong, *rest]))
        assert earned != everything(task), wrong
        assert len(earned) >= len(everything(task)) - 2 if kind.credit_by else not earned


@given(st.binary(), st.text(alphabet='",\n\r\0 1.-eNax'), st.sampled_from(list(KINDS)))
def test_any_content_is_graded(folder, noise, text, domain):
    task, header = make_task(domain, 1, 0), write_csv(KINDS[domain].columns, []).encode()
    for saved in (noise, header + noise, header + text.encode(), header + b"9" * 200_000):
        assert met(task, folder, saved) == set()


def test_an_output_that_is_no_file_of_the_work_folder_earns_nothing(tmp_path):
    task, outside = make_task("law", 1, 0), tmp_path / "outside.csv"
    outside.write_text(saved_by(baselines.reference, task))
    makers = (os.mkdir, os.mkfifo, lambda path: path.symlink_to(outside), lambda path: path.symlink_to(path))
    for at, make in enumerate(makers):
        (work := tmp_path / str(at)).mkdir()
        make(work / "deadlines.csv")
        assert met(task, work) == set()


def test_a_model_and_a_command_have_all_that_they_need(here):
    suite, kind = professional_suite(), KINDS["finance"]

    def model(request):
        read = [message["content"] for message in request.json["messages"] if message["role"] == "tool"]
        if len(read) < 2:
            return Reply(chat_reply(read_file={"path": kind.inputs[len(read)]}))
        text = write_csv(kind.columns, kind.solve(dict(zip(kind.inputs, read, strict=False)), always))
        return Reply(
            chat_reply("Done.") if read[2:] else chat_reply(write_file={"path": kind.output, "text": text})
        )

    saved = saved_by(baselines.reference, suite["tasks"][0])
    (here / "agent.py").write_text(f"open('bank.csv').read(); open({kind.output!r}, 'w').write({saved!r})")
    with serving(model) as chat:
        agents = {
            "python": baselines.reference,
            "loop": {"model": "m", "agent": {"openai": chat.url + "/v1"}},
            "command": {"agent": {"command": [sys.executable, "agent.py"]}},
        }
        run = run_with(suite, {**agents, "boaster": lambda prompt: "Done. It is saved."}, slice(1))
    assert {s.system: s.score.value for s in run.systems} == {**dict.fromkeys(agents, 1), "boaster": 0}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, "x"))])
def test_the_baselines_tell_their_story(seed, here):
    run = trialbook.run(professional_suite(seed))
    scores = [trialbook.score(run, scheme=scheme) for scheme in ("pass@1", "gdpx-strict", "gdpx")]
    figures = {
        name: [score[name].score.value for score in scores] for name in ("specialist", "generalist", "hasty")
    }
    specialist, generalist, hasty = figures.values()
    assert specialist[0] > generalist[0] > hasty[0] and specialist[2] < generalist[2] - 0.1
    assert all(set(system["statuses"]) == {"ok"} for system in run.to_dict()["systems"])
    if seed == 0:
        for name, values in figures.items():
            assert documented(PAGE, name) == [round(100 * value) for value in values]


def test_the_page_s_example(here):
    exec(snippet(PAGE), {})
