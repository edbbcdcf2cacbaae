"""A trajectory takes the outcome of its own report, and has none without one."""

import shutil

import pytest

import trialbook
from tests.formats.samples import KEY, codes, mini_trajectory, swe_report, write
from trialbook.api.load import load, load_trials

ONE, TWO, THREE = (f"org__lib-{number}" for number in (1, 2, 3))
SYSTEM = "lab/m+mini-swe-agent"


def report(resolved):
    tests = {"FAIL_TO_PASS": {"failure": [] if resolved else ["test_x"]}}
    return {"resolved": resolved, "patch_exists": True, "tests_status": tests}


def run(folder, tasks=(ONE, TWO), **more):
    for task in tasks:
        write(folder / task / f"{task}.traj.json", mini_trajectory(task, **more))


def rows(*paths):
    return sorted(load(*paths).frame.select("system", "task", "passed", "cost_usd").rows(), key=str)


def test_version_1_has_its_commands_in_the_text(tmp_path):
    (trial,) = load_trials(write(tmp_path / "a.json", mini_trajectory(ONE)))
    assert (trial.system, trial.task, trial.prompt, trial.answer) == (SYSTEM, ONE, "Fix it.", "the patch")
    assert (trial.input_tokens, trial.steps_total, trial.steps_correct) == (30, 2, 1)
    assert [(step.kind, step.message) for step in trial.steps] == [
        ("model", 2),
        ("tool", 3),
        ("model", 4),
        ("model", 6),
        ("tool", 7),
    ]
    assert (trial.steps[1].input, trial.steps[1].error) == (
        {"command": "env"},
        "<returncode>1</returncode> [redacted]",
    )
    assert (trial.messages[2].reasoning, trial.steps[0].cost_usd, trial.steps[0].started) == (
        "Hm.",
        0.125,
        1000,
    )
    assert KEY not in repr(trial)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_version_2_has_tool_calls_and_pays_for_a_refused_reply(tmp_path, api):
    extra, ran = {"actions": [{"command": "ls", "tool_call_id": "c"}], "cost": 0.25}, {"returncode": 0}
    function = {"name": "bash", "arguments": '{"command": "ls"}'}
    if api == "chat":
        refused = {
            "usage": {"prompt_tokens": 3},
            "choices": [{"message": {"role": "assistant", "content": "Hm"}}],
        }
        reply = {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": function}],
            "extra": extra | {"response": {"usage": {"prompt_tokens": 4}}},
        }
        result = {"role": "tool", "tool_call_id": "c", "content": "a.py", "extra": ran}
    else:
        refused = {"usage": {"input_tokens": 3}, "output": [{"role": "assistant", "content": "Hm"}]}
        reply = {
            "output": [
                {"type": "reasoning", "summary": []},
                {"type": "function_call", "call_id": "c", **function},
            ],
            "usage": {"input_tokens": 4},
            "extra": extra,
        }
        result = {"type": "function_call_output", "call_id": "c", "output": "a.py", "extra": ran}
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "user", "content": "Call a tool.", "extra": {"response": refused}},
    ]
    log = {"info": {"exit_status": "LimitsExceeded"}, "trajectory_format": "mini-swe-agent-1.1"}
    (trial,) = load_trials(
        write(tmp_path / "x.traj.json", log | {"messages": [*messages, reply, result, {"role": "exit"}]})
    )
    assert [(m.content, m.parent) for m in trial.messages] == [
        ("Go", None),
        ("Hm", 0),
        ("Call a tool.", 0),
        (None, 2),
        ("a.py", 3),
    ]
    assert [(s.input_tokens, s.cost_usd, s.output) for s in trial.steps] == [
        (3, None, "Hm"),
        (4, 0.25, None),
        (None, None, "a.py"),
    ]
    assert (trial.task, trial.input_tokens, trial.output_tokens, trial.steps_correct) == ("x", 7, None, 1)
    assert (trial.passed, trial.status, trial.columns["exit_status"]) == (None, "ok", "LimitsExceeded")


def test_without_a_report_there_is_no_rate(cli, tmp_path):
    run(tmp_path)
    assert rows(tmp_path) == [(SYSTEM, ONE, None, 0.5), (SYSTEM, TWO, None, 0.5)]
    scored = cli("score", tmp_path, "--json").json
    (system,) = scored["systems"]
    assert "score" not in system
    assert "pass@1" not in system["metrics"]
    assert "no-outcomes" in [warning["code"] for warning in scored["warnings"]]


@pytest.mark.parametrize(
    "place", ["logs/{0}/report.json", "trajs/{0}/report.json", "trajs/{0}/{0}.report.json"]
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_each_instance_counts_once_and_one_without_a_report_is_kept(tmp_path, place, wrapped):
    entry = tmp_path / "entry"
    run(entry / "trajs", (ONE, TWO, "zoo__lib-1", THREE))
    for task, resolved in ((ONE, True), (TWO, False), ("zoo__lib-1", True)):
        write(entry / place.format(task), {task: report(resolved)} if wrapped else report(resolved))
    shutil.make_archive(entry, "zip", entry)
    for path in (entry, entry / "trajs", tmp_path / "entry.zip"):
        found = rows(path)
        assert {row[1]: row[2] for row in found} == {ONE: True, TWO: False, "zoo__lib-1": True, THREE: None}
        assert [row[3] for row in found] == [0.5] * 4
        assert len({row[0] for row in found}) == 1
    scored = trialbook.score(entry)
    assert (scored.systems[0].score.value, "errors" in [notice.code for notice in scored.warnings]) == (
        0.5,
        True,
    )
    assert rows(entry, entry) == rows(entry)
    (failed,) = load_trials(entry, task=TWO)
    assert (failed.verdicts[0].reason, len(failed.messages)) == ("Failed: test_x", 8)


def test_the_harnesss_own_reports_are_joined_and_keep_their_figures(tmp_path):
    write(tmp_path / "lab__m.night.json", swe_report())
    write(tmp_path / "logs/run_evaluation/night/lab__m" / TWO / "report.json", {TWO: report(False)})
    before = rows(tmp_path)
    run(tmp_path / "out")
    assert rows(tmp_path) == [(*row[:3], 0.5 if row[1] in (ONE, TWO) else None) for row in before]
    (failed,) = load_trials(tmp_path, task=TWO)
    assert (failed.verdicts[0].reason, failed.answer) == ("Failed: test_x", "the patch")


def test_a_report_is_never_given_to_another_run(tmp_path):
    run(tmp_path / "a" / "trajs", [ONE])
    run(tmp_path / "b" / "trajs", [ONE], model="lab/other")
    write(tmp_path / "b" / "logs" / ONE / "report.json", report(True))
    assert rows(tmp_path) == [(SYSTEM, ONE, None, 0.5), ("lab/other+mini-swe-agent", ONE, True, 0.5)]

    run(tmp_path / "c" / "first", [ONE])
    run(tmp_path / "c" / "second", [ONE], cost=0.75)
    write(tmp_path / "c" / "lab__m.night.json", swe_report())
    assert "report-ambiguous" in codes(load(tmp_path / "c"))
    (tmp_path / "c" / "lab__m.night.json").rename(tmp_path / "c" / "lab__m.second.json")
    assert ("lab/m", ONE, True, 0.75) in rows(tmp_path / "c")


def test_a_report_without_its_trajectory_still_counts(tmp_path):
    run(tmp_path / "trajs", [ONE])
    write(tmp_path / "logs" / ONE / "report.json", report(True))
    write(tmp_path / "logs" / TWO / "report.json", report(False))
    assert rows(tmp_path) == [(SYSTEM, ONE, True, 0.5), (SYSTEM, TWO, False, None)]
