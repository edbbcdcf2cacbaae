import re
from pathlib import Path

import pytest

from tests.agents.harnesses.scripted_model import ANSWER, scripted_model
from tests.conftest import ROOT
from tests.manual import blocks
from tests.runs import write
from trialbook import TrialbookError
from trialbook.book.reading import read_trials
from trialbook.suite.loading import load_suite

pytestmark = pytest.mark.usefixtures("here")

SUITE = """
    tasks: [{id: a, prompt: p, expect: x}]
    matrix:
      endpoint: {openai: "http://127.0.0.1:1/v1", api: chat}
      models: [small, large]
      harnesses:
        - loop
        - pi
      efforts: [low, null]
"""


def test_the_manuals_suites():
    suites = blocks("docs/guides/harnesses.md", "yaml")
    single, matrix = (load_suite(write("suite.yaml", text)).spec.systems for text in suites)
    assert single[0].harness == "codex"
    pairs = ["large+codex", "large+loop", "large+pi-reader", "other+loop", "other+pi-reader"]
    assert [system.name for system in matrix] == [f"{pair}+{e}" for pair in pairs for e in ("low", "high")]
    assert (matrix[6].agent.vendor, matrix[6].endpoint) == ("anthropic", None)
    last = matrix[-1]
    assert (last.model, last.harness, last.effort, last.endpoint.vendor) == (
        "other",
        "pi-reader",
        "high",
        "anthropic",
    )


def test_each_harness_takes_the_first_endpoint_that_it_speaks():
    systems = load_suite(ROOT / "examples/translating_proxy").spec.systems
    assert [system.endpoint.url.rpartition(":")[2] for system in systems] == ["8080/v1", "4000", "4000/v1"]


def test_a_matrix_runs_beside_listed_systems_and_resumes(cli):
    write("mine.sh", 'echo "$1"')
    with scripted_model("") as model:
        suite = f"""
            tasks: [{{id: a, prompt: p, expect: x}}]
            systems: [{{name: listed, agent: {{command: [cat]}}}}]
            matrix:
              models: [small, large]
              harnesses:
                - agent: {{openai: "{model.url}/v1"}}
                - command: [sh, mine.sh, "{{model}}"]
        """
        write("suite.yaml", suite)
        assert cli("run", "--book", "b.db").code == cli("run", "--book", "b.db", "--resume").code == 0
    assert {
        trial.system: (trial.model, trial.harness, trial.answer) for trial in read_trials(Path("b.db"))
    } == {
        "listed": (None, None, "p"),
        **{f"{name}+loop": (name, "loop", ANSWER) for name in ("small", "large")},
        **{f"{name}+mine": (name, "mine", f"{name}\n") for name in ("small", "large")},
    }


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (
            "- pi",
            "- codex",
            7,
            "codex speaks OpenAI responses, but the endpoint of 'small' speaks OpenAI chat",
        ),
        ("- pi", "- codx", 7, "Did you mean 'codex'?"),
        ("- pi", "- {harness: pi, arg: []}", 7, "Did you mean 'args'?"),
        ("- pi", "- loop", 7, "duplicate system name 'small+loop+low'"),
        ("endpoint:", "# endpoint:", 6, "'small' has no endpoint"),
        ("[small, large]", "[]", 4, "this is empty"),
        ("efforts: [low, null]", "exclude: [{model: smal}]", 8, "Did you mean 'small'?"),
    ],
)
def test_a_mistake_has_its_line(old, new, line, message):
    with pytest.raises(TrialbookError, match=rf"suite.yaml:{line}: .*{re.escape(message)}"):
        load_suite(write("suite.yaml", SUITE.replace(old, new)))


def test_a_mistake_found_while_building_a_cell_has_its_line(cli):
    write("suite.yaml", SUITE.replace("- pi", "- {command: [no-such-program]}"))
    assert "suite.yaml:7: 'no-such-program' is not a program" in cli("run").err
