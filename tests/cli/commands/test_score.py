"""The analysing commands on published trials."""

import json
import subprocess
import sys

import pytest


def test_tau_bench_gives_its_published_figures(cli, shared_data):
    found = cli("score", shared_data / "tau-bench", "--json").json
    (system,) = found["systems"]
    assert [round(system["metrics"][f"pass^{k}"]["value"], 3) for k in (1, 2, 3, 4)] == [
        0.42,
        0.273,
        0.22,
        0.2,
    ]
    assert (found["schema"], found["scheme"]["name"], system["tasks"], system["trials"]) == (
        1,
        "pass@1",
        50,
        200,
    )
    assert system["score"] == pytest.approx(
        {"value": 0.42, "low": 0.32, "high": 0.53, "tasks": 50, "trials": 200}, abs=0.005
    )


def test_terminal_bench_needs_no_flags(cli, shared_data):
    ran = cli("score", shared_data / "terminal-bench-2-csv", "--json")
    systems = ran.json["systems"]
    assert len(systems) == 16
    assert "unequal-trials" in [warning["code"] for warning in ran.json["warnings"]]
    assert "unequal trial counts" in ran.err
    expected = json.loads((shared_data / "EXPECTED.json").read_text())
    figures = [
        entry
        for entry in expected
        if entry["path"].startswith("terminal-bench-2-csv") and entry["system_hint"]
    ]
    assert len(figures) > 15
    for entry in figures:
        (system,) = (system for system in systems if entry["system_hint"] in system["system"])
        found = system.get(entry["metric"]) or system["metrics"][entry["metric"]]["value"]
        assert found == pytest.approx(entry["value"], abs=1e-6), entry


def test_show_prints_a_failed_trial_with_its_steps(cli, shared_data):
    found = cli("show", shared_data / "tau-bench", "--task", 13, "--json").json
    assert sorted(trial["passed"] for trial in found["trials"]) == [False, False, True, True]
    assert found["trial"]["passed"] is False
    assert found["trial"]["steps"]
    assert (
        "Its trials are: 0, 1, 2, 3" in cli("show", shared_data / "tau-bench", "--task", 13, "--trial", 9).err
    )


def test_scoring_imports_no_library_that_it_does_not_need(tmp_path):
    (tmp_path / "trials.csv").write_text("task,passed,seconds\na,1,2\nb,0,3\n")
    script = (
        "import sys; from trialbook.api.score import score; repr(score('trials.csv')); print(*sys.modules)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"scipy", "pydantic", "ruamel.yaml"} & set(ran.stdout.split())
