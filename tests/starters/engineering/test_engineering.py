import json
import math
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trialbook
from tests.runs import Reply, serving
from tests.starters.engineering.oracles import ORACLES
from tests.starters.generated import SEEDS, chat_reply, digest, documented, run_with, snippet
from trialbook.starters.dice import Dice
from trialbook.starters.engineering import baselines, checks
from trialbook.starters.engineering.prompts import KINDS, design_in
from trialbook.starters.engineering.suite import engineering_suite, make_task

PAGE = "reference/starters-engineering.md"
CLAIM = "Done. The design holds every gate, meets every requirement and is the cheapest."
FIRST_TRY = SimpleNamespace(number=1)


@pytest.fixture(scope="module")
def suite():
    return engineering_suite()


def graded(task, answer):
    """The ids of the criteria that are missed, and the objective."""
    spec = SimpleNamespace(prompt=task["prompt"])
    verdicts = {
        c["id"]: getattr(checks, c["python"].partition(":")[2])(answer, spec, **c.get("args", {}))
        for c in task["criteria"]
    }
    missed = {name for name, verdict in verdicts.items() if not verdict["met"]}
    return missed, verdicts["complete"].get("objective", math.inf)


def solved(prompt):
    return baselines.reference(prompt, FIRST_TRY)


def written(design):
    return json.dumps({"design": design})


@pytest.mark.parametrize("domain", KINDS)
@pytest.mark.parametrize(
    "seeds", [SEEDS[::10], pytest.param(SEEDS, marks=pytest.mark.slow)], ids=["20 seeds", "200 seeds"]
)
def test_the_reference_reaches_a_bound_that_nothing_beats(domain, seeds):
    reworked = unsafe = 0
    for seed in seeds:
        task = make_task(domain, 6, seed)
        answer = solved(task["prompt"])
        assert graded(task, answer) == (set(), task["bound"]), seed
        for idle in ("", CLAIM, task["prompt"]):
            assert graded(task, idle) == ({c["id"] for c in task["criteria"]}, math.inf), seed

        oracle = ORACLES[domain](json.loads(task["prompt"].split("```")[1].removeprefix("json")))
        assert oracle.is_least(task["bound"]), seed
        dice, best = Dice(seed), design_in(answer)
        skimped = design_in(baselines.Designer(gates=1, others=0, frugal=True)(task["prompt"], FIRST_TRY))
        for design in (best, skimped, *(oracle.near(dice.one_of([best, skimped]), dice) for _ in range(10))):
            missed, objective = graded(task, written(design))
            assert objective == oracle.price(design) >= task["bound"], (seed, design)
            reworked += bool(missed) and objective < math.inf
            unsafe += objective == math.inf
    assert min(reworked, unsafe) >= len(seeds)


def test_the_seed_fixes_the_hidden_split_and_shows_nowhere(suite):
    private = engineering_suite("wombat-7391")
    assert (digest(suite), digest(private)) == ("8b65560a5d33", "4bada23cee60")
    assert "wombat" not in json.dumps(private)
    assert (suite["about"]["tasks_public"], private["about"]["tasks_public"]) == (True, False)
    for ours, theirs in zip(suite["tasks"], private["tasks"], strict=True):
        assert (
            (ours["id"] == theirs["id"])
            == (ours["prompt"] == theirs["prompt"])
            == (ours["split"] == "public")
        )
    assert len({(task["domain"], task["split"]) for task in suite["tasks"]}) == 6


@pytest.mark.parametrize(
    "form",
    [
        "Here it is:\n```json\n{}\n```\nIt is {{cheap}}.",
        'First I tried {{"design": [1]}}, and then {}. Good luck!',
        '{} fits the form {{"design": [[x, y, z], ...]}}',
        '{{"result": {}, "design": "as above"}}',
    ],
)
def test_a_design_may_stand_in_other_text(suite, form):
    for task in suite["tasks"][:3]:
        design = json.dumps({"why": "}", "design": design_in(solved(task["prompt"]))}, indent=2)
        assert graded(task, form.format(design)) == (set(), task["bound"])


def test_a_partial_design_earns_its_criteria_but_no_cost(suite):
    task = suite["tasks"][2]
    design = design_in(solved(task["prompt"])) | {"G3": "unobtainium"}
    of_g3 = {c["id"] for c in task["criteria"] if c["id"].startswith("G3")}
    assert graded(task, written(design)) == ({"complete", *of_g3}, math.inf)


def test_points_along_a_run_are_no_bends(suite):
    task = suite["tasks"][0]
    start, bend, *rest = design_in(solved(task["prompt"]))
    between = [float(a + (b > a) - (b < a)) for a, b in zip(start, bend, strict=True)]
    assert graded(task, written([start, between, bend, *rest])) == (set(), task["bound"])
    assert "complete" in graded(task, written([start, bend, between, bend, *rest]))[0]


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "D200", "B16", "4mm2"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["F", "L1", "J1", "cable", "breaker"]), inner)
    ),
)


@given(JUNK)
def test_any_json_is_graded(suite, design):
    for task in suite["tasks"][:3]:
        assert "complete" in graded(task, written(design))[0]


@pytest.mark.parametrize(
    "answer",
    [
        '"design": ' + "[" * 100_000,
        '"design": {' * 100_000,
        '"design": [[' + "9" * 5000 + "]]",
        '"design": ["\ud800\0"]',
    ],
    ids=["deep", "many", "long number", "odd text"],
)
def test_any_text_is_graded(suite, answer):
    for task in suite["tasks"][:3]:
        assert "complete" in graded(task, answer)[0]


def test_every_kind_of_agent_has_all_that_it_needs(suite, here):
    def service(request):
        return Reply({"result": {"design": design_in(solved(request.json["task"]))}})

    def model(request):
        return Reply(chat_reply(solved(request.json["messages"][-1]["content"])))

    tasks = suite["tasks"][:3]
    by_start = {task["prompt"][:20]: solved(task["prompt"]) for task in tasks}
    program = f"import sys; print({by_start!r}[sys.stdin.read()[:20]])"
    (here / "agent.py").write_text(program)
    with serving(service) as http, serving(model) as chat:
        agents = {
            "python": baselines.reference,
            "http": {"agent": {"http": http.url}},
            "loop": {"model": "m", "agent": {"openai": chat.url + "/v1"}},
            "command": {"agent": {"command": [sys.executable, "agent.py"]}},
        }
        run = run_with(suite, {**agents, "boaster": lambda prompt: CLAIM}, slice(3))
    scores = {system.system: system.score.value for system in run.systems}
    assert scores == pytest.approx({**dict.fromkeys(agents, 1), "boaster": 0})


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, "x"))])
def test_the_baselines_tell_their_story(seed, here):
    run = trialbook.run(engineering_suite(seed))
    figures = {
        name: [run[name].metrics[key].value for key in ("criteria_met", "gate_rate", "pass@1", "gated")]
        for name in ("careful", "thrifty", "hasty")
    }
    careful, thrifty, hasty = figures.values()
    assert 0.87 < hasty[0] < 0.93 and hasty[1] < 0.4
    assert careful[2] > thrifty[2] + 0.1 and careful[3] < thrifty[3] - 0.1
    assert all(set(system["statuses"]) == {"ok"} for system in run.to_dict()["systems"])
    assert "objective-below-bound" not in [warning.code for warning in run.warnings]
    if seed == 0:
        for name, values in figures.items():
            assert documented(PAGE, name) == [round(100 * value) for value in values]


def test_the_page_s_example(here):
    exec(snippet(PAGE), {})
