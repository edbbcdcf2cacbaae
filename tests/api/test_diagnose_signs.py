"""The signs in `diagnose`: their rates, users' own, and the figures on published data."""

import json
import sys

import numpy as np
import pytest

import trialbook
from benchmarks import signs as benchmark
from tests.runs import write
from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.analysis.diagnosis.sign_rates import SignTally
from trialbook.analysis.diagnosis.signs import Seen, Sign, all_signs
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import SIGNS
from trialbook.records.trial import Trial

AGENTS = """
    def refund(order: str):
        return "ok"

    def mixed(prompt, trial):
        if prompt == "crash":
            raise KeyError("no key")
        if prompt == "work":
            trial.call("refund", order="A1")
        return "Done." if prompt == "boast" else "Refunded."

    def idle(prompt, trial):
        return "Done."
"""
OWN = '''
    def is_odd(trial):
        """The task's number is odd."""
        return None if trial.task == "t0" else int(trial.task[1:]) % 2 == 1
'''


def signs_in(*data, **options):
    systems = trialbook.diagnose(*data, **options).to_dict()["systems"]
    return {each["system"]: {sign["sign"]: sign for sign in each["signs"]} for each in systems}


def counts(sign):
    """The trials with the sign and those that could show it, among the failed and then the passed."""
    sides = sign["in_failed"], sign["in_passed"]
    return [None if s["value"] is None else (round(s["value"] * s["trials"]), s["trials"]) for s in sides]


@pytest.fixture
def table(tmp_path):
    rows = [f"s,t{at},{at >= 4}" for at in range(10)]
    return write(tmp_path / "trials.csv", "\n".join(["system,task,passed", *rows]))


def run(tmp_path, **more):
    write(tmp_path / "shop.py", AGENTS)
    prompts = ["work"] * 5 + ["boast"] * 3 + ["crash"] * 2
    suite = {
        "systems": [{"name": name, "agent": {"python": f"shop:{name}"}} for name in ("mixed", "idle")],
        "tasks": [{"id": f"t{at}", "prompt": each, "expect": "Refunded."} for at, each in enumerate(prompts)],
        "trials": 1,
        **more,
    }
    return trialbook.run(write(tmp_path / "suite.yaml", json.dumps(suite)), book=tmp_path / "run.db")


def test_planted_signs_have_their_rates(tmp_path):
    book = run(tmp_path, tools=["shop:refund"])
    mixed, idle = (signs_in(book)[name] for name in ("mixed", "idle"))
    assert counts(mixed["claims-success"]) == [(3, 5), (0, 5)]
    assert counts(mixed["dies-at-start"]) == [(2, 5), (0, 5)]
    assert counts(mixed["never-acts"]) == [(5, 5), (0, 5)]
    gap = mixed["never-acts"]["difference"]
    assert 0 < gap["low"] < gap["value"] == 1
    assert mixed["claims-success"]["examples"][0] == {"task": "t5", "trial": 1, "passed": False, "at": 2}
    assert counts(idle["claims-success"]) == [(10, 10), None]
    assert idle["claims-success"]["difference"]["value"] is None
    assert "Claims success without acting" in str(trialbook.diagnose(book))


@pytest.mark.parametrize(("work", "rate"), [("true", (10, 10)), ("echo paid > refund.txt", None)])
def test_a_program_that_calls_none_of_its_tools(tmp_path, work, rate):
    systems = [{"name": "program", "agent": {"command": ["sh", "-c", f"{work}; echo Done."]}}]
    found = signs_in(run(tmp_path, tools=["shop:refund"], systems=systems))["program"]
    assert counts(found["never-acts"]) == counts(found["claims-success"]) == [rate, None]


def test_an_agent_without_tools_raises_no_alarm(tmp_path):
    idle = signs_in(run(tmp_path))["idle"]
    assert not any(sign["examples"] for sign in idle.values())
    assert counts(idle["never-acts"]) == [None, None]
    assert idle["never-acts"]["unknown"] == 10


def test_a_table_of_outcomes_tells_no_sign(table):
    assert [counts(sign) for sign in signs_in(table)["s"].values()] == [[None, None]] * 8


def test_a_sign_from_a_file_or_a_module(table, tmp_path, monkeypatch):
    file = write(tmp_path / "my signs" / "own_signs.py", OWN)
    sign = signs_in(table, signs=[f"{file}:is_odd"])["s"]["is_odd"]
    assert (counts(sign), sign["unknown"]) == ([(2, 3), (3, 6)], 1)
    assert sign["meaning"] == "The task's number is odd."
    monkeypatch.chdir(file.parent)
    assert signs_in(table, signs="own_signs:is_odd")["s"]["is_odd"] == sign


def test_the_flag(table, tmp_path, cli):
    file = write(tmp_path / "flagged.py", OWN)
    ran = cli("diagnose", table, "--sign", f"{file}:is_odd", "--json")
    assert counts(json.loads(ran.out)["systems"][0]["signs"][-1]) == [(2, 3), (3, 6)]


def test_a_sign_from_a_plug_in(table, tmp_path, monkeypatch):
    write(tmp_path / "site/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    write(tmp_path / "site/acme-1.dist-info/entry_points.txt", "[trialbook.signs]\nodd = acme_signs:is_odd\n")
    write(tmp_path / "site/acme_signs.py", OWN)
    monkeypatch.syspath_prepend(tmp_path / "site")
    SIGNS.refresh()
    try:
        assert counts(signs_in(table)["s"]["odd"]) == [(2, 3), (3, 6)]
    finally:
        sys.modules.pop("acme_signs", None)
        SIGNS.refresh()


def test_extra_signs_are_named_and_follow_the_built_in_ones():
    extra = [lambda trial: np.True_, Sign(name="x", label="An x", meaning="X.", find=lambda c: Seen(True, 3))]
    found = {sign.name: sign.look(Conduct(Trial("s", "t"), []))[0] for sign in all_signs(extra)[-2:]}
    assert found == {"sign-1": Seen(True), "x": Seen(True, 3)}


def test_a_run_that_could_stop_early_is_told_that_these_intervals_do_not_allow_for_it():
    rows = [{"task": str(task), "passed": task > 0, "until_draw": task + 1} for task in range(3)]
    assert "ordinary-intervals" in [each.code for each in trialbook.diagnose(rows).warnings]
    plain = [{"task": row["task"], "passed": row["passed"]} for row in rows]
    assert "ordinary-intervals" not in [each.code for each in trialbook.diagnose(plain).warnings]


@pytest.mark.parametrize(
    ("signs", "problem"),
    [
        ([lambda trial: trial.answer.lower()], "task 't0' of 's', the sign 'sign-1' raised AttributeError"),
        ([lambda trial: "no"], "returned 'no'"),
        ([3], "must be a Sign or a plain function"),
        ([repr, repr], "Two signs have the name 'repr'"),
        (["is_odd"], "names no function"),
        (["missing.py:f"], "there is no file missing.py"),
        (["no_such_module:f"], "no module 'no_such_module' in this folder"),
    ],
)
def test_a_faulty_sign_is_an_error(table, signs, problem):
    with pytest.raises(TrialbookError, match=problem):
        trialbook.diagnose(table, signs=signs)


def test_copies_of_a_trial_do_not_narrow_the_interval():
    def width(task, cluster):
        tally = SignTally(all_signs([lambda trial: trial.trial % 3 == 0]))
        for at in range(200):
            tally.add(Trial("s", task(at), at // 10, cluster=cluster(at)), [], passed=at < 100)
        gap = tally.rates()[-1].difference
        return gap.high - gap.low

    apart = width(str, lambda at: None)
    assert width(lambda at: str(at // 10), lambda at: None) > 2.5 * apart
    assert width(str, lambda at: str(at // 10)) > 2.5 * apart


@pytest.mark.parametrize("design", [(30, 1, 1), (100, 8, 1), (60, 3, 5)])
def test_the_interval_covers_the_difference(design):
    covered, _ = benchmark.coverage(np.random.default_rng(1), 1000, *design, 0.08, 0.3, 0.02, 2.5)
    assert covered >= benchmark.LEAST_COVERAGE


def test_repetition_against_its_authors_labels(shared_data):
    found, labelled, both = benchmark.against_labels(shared_data / "failures" / "repetition.jsonl.gz")
    assert labelled == 215
    assert both / found >= 0.9
    assert both / labelled >= 0.6


def test_the_rates_on_tau_retail(shared_data):
    (signs,) = signs_in(shared_data / "failures" / "tau-retail.json.gz").values()
    seen = {"ends-on-tool-error": (3, 0), "never-acts": (0, 1), "gives-up": (5, 4), "hits-limit": (1, 0)}
    for name, sign in signs.items():
        failed, passed = seen.get(name, (0, 0))
        assert counts(sign) == [(failed, 27), (passed, 73)], name


@pytest.mark.slow
def test_a_harbor_job_that_mostly_crashed(shared_data):
    (signs,) = signs_in(shared_data / "harbor" / "stella-glm-5.2-89-tasks.tar.gz").values()
    assert counts(signs["dies-at-start"]) == [(30, 75), (0, 14)]
