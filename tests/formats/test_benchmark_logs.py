"""τ-bench, τ²-bench, SWE-bench, OpenHands and HumanEval."""

import pytest

from tests.formats import samples
from tests.formats.samples import codes, said, write
from trialbook.api.load import load, load_trials
from trialbook.records.errors import TrialbookError


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("big-2-retail", "big-2"),
        ("tool-calling-big-2.5-0.0_range_0--1_user-small-llm_0102030405", "big-2.5+tool-calling"),
        ("mine", "mine"),
    ],
)
def test_tau_bench_takes_the_model_from_the_files_name(tmp_path, name, system):
    crashed, solved = load_trials(write(tmp_path / f"{name}.json", samples.tau_results()))
    assert (crashed.system, crashed.task, crashed.status, crashed.passed) == (
        system,
        "retail/0",
        "agent_error",
        False,
    )
    assert (solved.passed, solved.cost_usd, solved.steps_total, solved.steps_correct) == (True, None, 1, 0)
    assert solved.steps[1].input == {"order": 1}


@pytest.mark.parametrize("layout", ["file", "folder", "folder's index"])
def test_tau2_bench(tmp_path, layout):
    results = samples.tau2_results()
    if layout != "file":
        results["simulation_index"] = [{"id": one["id"]} for one in results["simulations"]]
        for one in results.pop("simulations"):
            write(tmp_path / "simulations" / f"{one['id']}.json", one)
    path = write(tmp_path / "results.json", results)
    table = load(tmp_path if layout == "folder" else path)
    assert table.frame.select(
        "system", "task", "passed", "status", "cost_usd", "input_tokens", "steps_total"
    ).rows() == [
        ("m+llm_agent+low", "telecom/a", True, "ok", 0.25, 20, None),
        ("m+llm_agent+low", "telecom/b", False, "timeout", None, 20, None),
        ("m+llm_agent+low", "telecom/c", None, "infra_error", None, 20, None),
    ]
    assert codes(table) == ["headline-differs"]


def test_swe_bench_keeps_every_instance_in_the_denominator(tmp_path):
    table = load(write(tmp_path / "lab__m-4.1.night.json", samples.swe_report()))
    assert table.frame.select("passed", "status").rows() == [
        (True, "ok"),
        (False, "ok"),
        (False, "ok"),
        (None, "grader_error"),
        (None, "infra_error"),
    ]
    assert table.frame.select("system", "repository").row(0) == ("lab/m-4.1", "org/lib")


def test_swe_bench_instance_reports_do_not_double_the_runs_report(tmp_path):
    logs = tmp_path / "logs" / "run_evaluation" / "night" / "lab__m"
    tests = {"FAIL_TO_PASS": {"failure": ["t1"]}, "PASS_TO_PASS": {"success": ["t2"]}}
    write(
        logs / "org__lib-2" / "report.json",
        {"org__lib-2": {"resolved": False, "patch_exists": True, "tests_status": tests}},
    )
    write(logs / "org__lib-2" / "run_instance.log", "graded")
    write(logs / "org__lib-4" / "run_instance.log", "timed out")
    assert load(logs).frame.select("task", "status").rows() == [
        ("org__lib-2", "ok"),
        ("org__lib-4", "grader_error"),
    ]
    write(tmp_path / "lab__m.night.json", samples.swe_report())
    frame = load(tmp_path).frame
    assert frame["system"].to_list() == ["lab/m"] * 5
    assert [c["met"] for c in frame.filter(task="org__lib-2")["criteria"][0]] == [False, True]


def test_a_list_of_only_the_resolved_gives_no_rate(tmp_path):
    with pytest.raises(TrialbookError, match="does not name the unresolved"):
        load(write(tmp_path / "results.json", {"resolved": ["a"], "no_generation": [], "no_logs": []}))


def test_openhands_index_keeps_benchmarks_apart(tmp_path):
    write(tmp_path / "metadata.json", {"agent_name": "Loop", "model": "m", "directory_name": "m"})
    write(tmp_path / "scores.json", [{"benchmark": "one", "score": 100.0, "metric": "solveable_accuracy"}])
    for benchmark in ("one", "two"):
        write(tmp_path / "instance_results" / f"{benchmark}.json", samples.FILES["gaia.json"])
    table = load(tmp_path)
    assert table.frame.select("system", "task", "domain", "passed", "cost_usd").rows() == [
        ("m+Loop", "one/a", "one", True, 0.5),
        ("m+Loop", "one/b", "one", None, None),
        ("m+Loop", "two/a", "two", True, 0.5),
        ("m+Loop", "two/b", "two", None, None),
    ]
    assert codes(table) == ["headline-differs"]
    assert "solveable_accuracy" in said(table)


def test_openhands_output_takes_outcomes_from_the_report_beside_it(tmp_path):
    path = write(tmp_path / "output.jsonl", samples.openhands_output())
    assert codes(load(path)) == ["no-outcomes"]
    write(tmp_path / "report.json", {"resolved_ids": ["org__lib-1"], "unresolved_ids": ["org__lib-2"]})
    assert load(tmp_path).frame.select("system", "passed", "cost_usd", "steps_total").rows() == [
        ("m+CodeAct", True, 0.5, 1),
        ("m+CodeAct", False, 0.5, 1),
    ]


def test_humaneval_lines_that_look_alike_are_separate_trials(tmp_path):
    frame = load(write(tmp_path / "mine.jsonl", samples.humaneval_samples())).frame
    assert frame.select("task", "trial", "passed", "status").rows() == [
        ("T/0", 1, True, "ok"),
        ("T/0", 2, True, "ok"),
        ("T/1", 1, False, "timeout"),
        ("T/1", 2, False, "ok"),
    ]
