"""Runs what the page on Harbor tasks shows."""

import shlex
import shutil
from pathlib import Path

import pytest

import trialbook
from tests.adapters.harbor.task_folders import trials
from tests.conftest import ROOT
from tests.isolation.sandbox.marks import needs_sandbox
from tests.manual import blocks
from tests.runs import write

pytestmark = pytest.mark.usefixtures("here")

EXAMPLE = ROOT / "examples/harbor_tasks"


def block(language):
    (found,) = blocks("docs/guides/harbor.md", language)
    return found


@needs_sandbox
def test_the_commands_and_the_snippet(cli):
    shutil.copytree(EXAMPLE, "examples/harbor_tasks")
    for line in block("sh").splitlines():
        assert cli(*shlex.split(line)[1:]).code == 0, line
    checked = trialbook.score(next(Path("runs/.validations").glob("*.db")))
    assert (checked["reference"].score.value, checked["nop"].score.value) == (1, 0)
    metrics = trialbook.score("half.db").systems[0].metrics
    assert (metrics["reward"].value, metrics["pass@1"].value) == (0.5, 0)
    exec(block("python"), {"__name__": "snippet"})


@needs_sandbox
def test_the_file_of_settings(cli, here):
    write("mine.yaml", block("yaml"))
    write("prompts/open.txt", "987\n1215\n")
    write("agent.sh", f"cp {here}/prompts/open.txt .")
    (system,) = cli("run", EXAMPLE, "--agent", "mine.yaml", "--json").json["systems"]
    assert (system["trials"], system["metrics"]["reward"]["value"]) == (3, 0.5)


@pytest.mark.slow
def test_the_example_in_an_image(image):
    with (shutil.copytree(EXAMPLE, Path("tasks")) / "late-orders/task.toml").open("a") as settings:
        settings.write(f'docker_image = "{image}"\n')
    assert [trial.reward for trial in trials(["oracle", "nop"])] == [1, 0]
