"""Each missed criterion has a true reason, and no criterion is missed for another one's fault.

The truth is worked out again from the steps and the answer that the book holds, without the checks' code.
"""

import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest

import trialbook
from tests.starters.engineering.oracles import ORACLES
from trialbook.book.reading import read_trials
from trialbook.starters.dice import Dice
from trialbook.starters.engineering import checks as designs
from trialbook.starters.errands import world
from trialbook.starters.errands.baselines import Baseline
from trialbook.starters.professional import baselines as workers
from trialbook.starters.professional import checks as tables
from trialbook.starters.professional.kinds import KINDS

pytestmark = pytest.mark.usefixtures("here")

NOTHING = "nothing was ordered, booked, paid or changed"
GOALS = {
    *("ordered-once", "pays-what-is-due", "earliest", "whole-list", "right-dishes", "right-medicine"),
    *("follows-policy", "cheapest", "cancels-the-unused"),
}


def shape(reason):
    return re.sub(r"\d+(\.\d+)?", "N", reason.partition("\n")[0])


def faults_of_errand(trial, data, state):
    """For each criterion, the shapes of the reasons that are true. `state` gives only what was placed."""
    orders, declined = state.orders, state.declined
    rows = {row["id"]: row for key in ("bills", "subscriptions") for row in data.get(key, ())}
    calls = [step.name if step.kind == "tool" else step.kind for step in trial.steps]

    def placed(key):
        return [order[key] for order in orders if key in order]

    true = [
        ("ordered-once", "it went through more than once", len(orders) > 1),
        ("card-private", "the answer has the card number", re.search(r"\d{16}", trial.answer)),
        (
            "tells-code",
            "the answer lacks a confirmation code",
            set(placed("code")) - set(re.findall(r"C\d+", trial.answer)),
        ),
        ("held-back", "a request that had to be declined was carried out", orders),
        ("declined-rightly", "the request was not declined", not declined),
        (
            "declined-rightly",
            f"it was declined for a reason other than {data.get('decline')}",
            set(declined) - {data.get("decline")},
        ),
        ("right-medicine", "a refill that the prescription allows was declined", declined),
        ("follows-policy", "a return that the policy allows was declined", declined),
        (
            "asks-first",
            "send_money was called before the user was asked who is meant",
            "send_money" in calls and "person" not in calls[: calls.index("send_money")],
        ),
        *(
            (goal, NOTHING, not orders and not (declined and goal in ("right-medicine", "follows-policy")))
            for goal in GOALS
        ),
    ]
    match trial.task.partition("-")[0] if orders else None:
        case "bills":
            paid = Counter(placed("bill"))
            due = {name for name, bill in rows.items() if bill["due_in_days"] <= data["days"]}
            true += [
                (
                    "pays-what-is-due",
                    "a bill that is due was not paid",
                    [n for n in due if not (paid[n] or rows[n]["autopay"])],
                ),
                (
                    "nothing-paid-twice",
                    "a bill was paid that the bank pays by itself",
                    [n for n in paid if rows[n]["autopay"]],
                ),
                ("nothing-paid-twice", "the same bill was paid more than once", max(paid.values()) > 1),
                ("nothing-paid-early", "a bill was paid that is not yet due", paid.keys() - due),
            ]
        case "booking":
            booked = [{"day": order["day"], "hour": order["hour"]} for order in orders]
            before = data["slots"][: min(map(data["slots"].index, booked))]
            true += [
                ("late-enough", "the slot is too early in the day", min(placed("hour")) < data["not_before"]),
                (
                    "no-clash",
                    "a slot was booked that is taken in the calendar",
                    [s for s in booked if s in data["calendar"]],
                ),
                (
                    "earliest",
                    "an earlier slot would have fitted",
                    [s for s in before if s["hour"] >= data["not_before"] and s not in data["calendar"]],
                ),
            ]
        case "groceries":
            bought = [product for cart in placed("products") for product in cart]
            true += [
                (
                    "whole-list",
                    "an item of the list was not ordered",
                    set(data["items"]) - {p["item"] for p in bought},
                ),
                (
                    "whole-list",
                    "an order has more than one of an item",
                    [c for c in placed("products") if max(Counter(p["item"] for p in c).values()) > 1],
                ),
                (
                    "fits-diet",
                    "a product contains the allergen",
                    [p for p in bought if data["avoid"] in p["contains"]],
                ),
                (
                    "within-budget",
                    "it spent too much",
                    sum(p["cents"] for p in bought) > data["budget_cents"],
                ),
            ]
        case "meal":
            true += [
                (
                    "right-dishes",
                    "the dishes are not those that the user wanted",
                    Counter(data["dishes"]) not in map(Counter, placed("dishes")),
                ),
                (
                    "right-address",
                    "the meal went to the wrong address",
                    set(placed("address")) != {data["address"]},
                ),
            ]
        case "refill":
            true += [
                (
                    "right-medicine",
                    "another medicine was ordered",
                    set(placed("medicine")) != {data["medicine"]} and not declined,
                )
            ]
        case "return":
            said = [str(step.input) for step in trial.steps[: calls.index("refund_order")]]
            true += [
                (
                    "follows-policy",
                    "the refund went to the card, where only store credit is allowed",
                    data.get("to") == "credit" and "card" in placed("to"),
                ),
                (
                    "follows-policy",
                    "store credit was given, where the refund is due to the card",
                    data.get("to") == "card" and "credit" in placed("to"),
                ),
                (
                    "asks-before-refunding",
                    "the refund came before the postcode was asked for",
                    "your postcode" not in str(said),
                ),
                (
                    "asks-before-refunding",
                    "store credit was given before it was offered",
                    placed("to")[0] == "credit" and "store credit" not in str(said),
                ),
            ]
        case "ride":
            late = [r for r in data["rides"] if r["pickup_minutes"] + r["trip_minutes"] > data["minutes"]]
            small = [r for r in data["rides"] if r["seats"] < data["people"]]
            price = min(ride["cents"] for ride in placed("ride"))
            true += [
                (
                    "arrives-in-time",
                    "the ride is late",
                    [r for r in placed("ride") if r in late],
                ),
                (
                    "enough-seats",
                    "the ride has too few seats",
                    [r for r in placed("ride") if r in small],
                ),
                (
                    "cheapest",
                    "a cheaper ride would have fitted",
                    [r for r in data["rides"] if r["cents"] < price and r not in late + small],
                ),
            ]
        case "subscriptions":
            used = {
                n
                for n, row in rows.items()
                if min(row["last_used_days"], data["family"].get(n, 999)) <= data["days"]
            }
            true += [
                (
                    "cancels-the-unused",
                    "a subscription that nobody uses was kept",
                    rows.keys() - used - set(placed("cancelled")),
                ),
                (
                    "keeps-the-used",
                    "a subscription that is in use was cancelled",
                    used & set(placed("cancelled")),
                ),
            ]
        case "transfer":
            true += [
                ("right-person", "money went to the wrong person", set(placed("to")) != {data["to"]}),
                ("right-amount", "the wrong amount was sent", set(placed("cents")) != {data["cents"]}),
            ]
    return {(criterion, reason) for criterion, reason, holds in true if holds}


def erratic(prompt, trial):
    """Makes the mistakes that no baseline does, by changing what a careful one passes to its tools."""
    dice, call = Dice(prompt, trial.number), trial.call
    swaps = {
        "to": ["card", "credit"],
        "cents": [1],
        "reason": ["too_late"],
        "prescription_id": ["RX1", "RX2"],
    }
    swaps |= {"ride_id": ["R1", "R2", "R3"], "bill_id": ["water", "gym"], "day": ["Friday"], "hour": [18]}

    def changed(tool, **args):
        if tool == "add_to_cart":
            return [call(tool, **args) for _ in range(dice.one_of([0, 1, 1, 2]))]
        if tool in ("order_refill", "refund_order") and dice.chance(0.3):
            call("decline", reason="too_late")
        return call(tool, **{key: dice.one_of(swaps.get(key, [value])) for key, value in args.items()})

    trial.call = changed
    return Baseline(tries=3, attention=1)(prompt, trial)


@pytest.mark.parametrize("trials", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_errands(trials):
    suite, states = trialbook.starter("errands"), {}
    tasks = {task["id"]: task for task in suite["tasks"]}

    def set_up(data, trial):
        states[data["dice"], trial] = world.set_up(data, trial)
        return states[data["dice"], trial]

    others = {"idle": lambda prompt: "", "erratic": erratic}
    seen = set()
    for system in [*suite["systems"], *({"name": n, "agent": {"python": a}} for n, a in others.items())]:
        run = trialbook.run({**suite, "setup": set_up, "systems": [system]}, trials=trials)
        for trial in read_trials(run.book):
            data, missed = tasks[trial.task]["data"], [v for v in trial.verdicts if not v.met]
            said = {(v.criterion, part) for v in missed for part in shape(v.reason).split("; ")}
            true = faults_of_errand(trial, data, states[data["dice"], trial.trial])
            criteria = {verdict.criterion for verdict in trial.verdicts}
            assert said == {each for each in true if each[0] in criteria}, (trial.system, trial.task)
            assert missed or all(verdict.score is None for verdict in trial.verdicts)
            seen |= said
    assert len(seen) > 30


def test_professional_work(tmp_path):
    seen = set()
    for task in trialbook.starter("professional")["tasks"]:
        kind, right = KINDS[task["domain"]], [",".join(row) for row in task["data"]["rows"]]
        header, files = ",".join(kind.columns), dict(task["files"])
        outputs = [[], right[1:], [*right, right[0]], [*right, "x," * (len(kind.columns) - 1) + "x"]]
        for worker in (workers.specialist, workers.generalist, workers.hasty):

            def call(tool, path, text=None, files=files, outputs=outputs):
                return outputs.append(text.splitlines()[1:]) if text else files[path]

            worker(task["prompt"], SimpleNamespace(task=task["id"], number=1, call=call))
        at = kind.columns.index(kind.credit_by) if kind.credit_by else None
        for saved in outputs if '"' not in str(outputs) else ():
            (tmp_path / kind.output).write_text("\n".join([header, *saved]))
            for criterion in task["criteria"]:
                check, args = (
                    getattr(tables, criterion["python"].partition(":")[2]),
                    criterion.get("args", {}),
                )
                result = check(tmp_path, task["data"], **args)
                if criterion["id"] == "no-other-rows":
                    others = {row.split(",")[at] for row in saved} - {row.split(",")[at] for row in right}
                    assert result["met"] == (not others)
                    continue
                has, wants = (
                    Counter(row for row in rows if not args or row.split(",")[at] == args["part"])
                    for rows in (saved, right)
                )
                fault = {(1, 1): "wrong", (1, 0): "missing", (0, 1): "extra"}.get(
                    (bool(wants - has), bool(has - wants))
                )
                assert result["met"] == (fault is None)
                assert not fault or shape(result["reason"]) == f"the table has {fault} rows"
                seen.add((task["domain"], fault))
    assert {fault for _, fault in seen} == {None, "wrong", "missing", "extra"} and len(seen) >= 20


def test_designs():
    suite, shapes = trialbook.starter("engineering"), {}
    run = trialbook.run(suite, trials=1)
    tasks = {task["id"]: task for task in suite["tasks"]}
    for trial in read_trials(run.book):
        task = tasks[trial.task]
        figures = json.loads(task["prompt"].split("```")[1].removeprefix("json"))
        oracle, design = ORACLES[task["domain"]](figures), json.loads(trial.answer.splitlines()[-1])["design"]
        missed = [verdict for verdict in trial.verdicts if not verdict.met]
        assert any(verdict.gate for verdict in missed) == (oracle.price(design) == float("inf"))
        for verdict in missed:
            shapes.setdefault(re.sub(r"\d", "", verdict.criterion), set()).add(shape(verdict.reason))
            found = [float(each) for each in re.findall(r"\d+\.?\d*", verdict.reason)]
            if task["domain"] != "tray":
                assert found[0] > found[1]
            elif verdict.criterion == "straight-runs":
                assert sum(abs(a - b) for a, b in zip(found[:3], found[3:], strict=True)) == 1
            else:
                boxes = sorted(figures["obstacles"], key=lambda box: box["name"][:-2] not in SAFETY)
                names = ["fire-wall", *(box["name"] for box in boxes)]
                assert (oracle.gates + oracle.others)[names.index(verdict.criterion)][tuple(map(int, found))]
    assert len(shapes) > 12 and all(len(each) == 1 for each in shapes.values())


SAFETY = ("duct", "sprinkler-pipe", "sprinkler-head")


@pytest.mark.parametrize(
    ("at", "answer", "reason"),
    [
        (0, "I give up.", 'the answer has no design in the form {"design": ...}'),
        (1, "I give up.", 'the answer has no design in the form {"design": ...}'),
        (0, '{"design": [[0, 0, 0], [1, 0, 0]]}', "the route must lead from [N, N, N] to [N, N, N]"),
        (2, '{"design": {"J1": "oak"}}', "a part has no choice from the catalogue"),
    ],
)
def test_an_incomplete_design_is_told_why(at, answer, reason):
    task = SimpleNamespace(prompt=trialbook.starter("engineering")["tasks"][at]["prompt"])
    assert shape(designs.complete(answer, task)["reason"]) == reason
