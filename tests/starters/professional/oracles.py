"""The right rows, worked out in another way, for the kinds whose generator does not plant them."""

import csv
import math
import re
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction

import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, floyd_warshall


def rows(text):
    return list(csv.reader(text.splitlines()))[1:]


def deadlines(files):
    holidays = np.array([day for (day,) in rows(files["holidays.csv"])], dtype="datetime64[D]")

    def business_days(day, count):
        return np.busday_offset(day, count, "backward" if count > 0 else "forward", holidays=holidays)

    post = int(re.search(r"place (\d) Business", files["contract.md"])[1])
    dates = {
        name: business_days(day, post) if by == "post" else np.datetime64(day)
        for name, day, by in rows(files["events.csv"])
    }
    clauses = dict(re.findall(r"^2\.(\d) (.*)", files["contract.md"], re.MULTILINE))
    clauses[re.search(r"clause 2\.(\d)", files["amendment.md"])[1]] = files["amendment.md"].splitlines()[-1]
    for clause in clauses.values():
        name, count, unit, way, start = re.fullmatch(
            r"The (.*) is (\d+) (.*) (\w+) the (.*)\.", clause
        ).groups()
        count, day = int(count) * {"after": 1, "before": -1}[way], dates[start]
        month = day.astype("datetime64[M]")
        last_day = (month + count + 1).astype("datetime64[D]") - 1
        day = {
            "days": day + count,
            "Business Days": business_days(day, count),
            "months": min(month + count + (day - month), last_day),
        }[unit]
        dates[name] = np.busday_offset(day, 0, "forward" if count > 0 else "backward", holidays=holidays)
        yield [name, str(dates[name])]


def schedule(files):
    """Longest paths over a node for each start and finish."""
    activities = rows(files["activities.csv"])
    nodes = ["begin", "end", *((name, side) for name, *_ in activities for side in ("start", "finish"))]
    edges = [
        ((a, kind.split("-")[0]), (b, kind.split("-")[1]), int(lag))
        for a, b, kind, lag in rows(files["links.csv"])
    ]
    for name, days, not_before in activities:
        start, finish = (name, "start"), (name, "finish")
        edges += [
            ("begin", start, int(not_before)),
            (start, finish, int(days)),
            (finish, start, -int(days)),
            (finish, "end", 0),
        ]
    weights = np.full((len(nodes),) * 2, np.inf)
    for tail, head, days in edges:
        weights[nodes.index(tail), nodes.index(head)] = -days
    longest = -floyd_warshall(csgraph_from_dense(weights, null_value=np.inf))
    for name, *_ in activities:
        at = nodes.index((name, "start"))
        yield [name, str(int(longest[0, at])), str(int(longest[0, 1] - longest[0, at] - longest[at, 1]))]


def wages(files):
    """Shift by shift, in fractions."""
    for person, rate, hours in rows(files["staff.csv"]):
        weeks, overtime, pay = Counter(), 0, Fraction()
        for day, _, *clock in (row for row in rows(files["shifts.csv"]) if row[1] == person):
            start, end = (datetime.fromisoformat(f"{day} {time}") for time in clock)
            minutes = (end + timedelta(end < start) - start) // timedelta(minutes=1)
            minutes -= 30 if minutes > 360 else 0
            monday = start.date() - timedelta(start.weekday())
            weeks[monday] += minutes
            extra = min(minutes, max(0, weeks[monday] - 60 * int(hours)))
            overtime += extra
            pay += (
                Fraction(rate)
                / 60
                * (minutes + Fraction(extra, 2) + Fraction(minutes, 4) * (f"{start:%w}" == "0"))
            )
        cents = math.floor(100 * pay + Fraction(1, 2))
        yield [person, str(weeks.total()), str(overtime), f"{cents / 100:.2f}"]


def faults(files):
    """Every fault that explains all of a board's tests, so that a second one would show."""
    truth = {"AND": "0001", "OR": "0111", "XOR": "0110", "NAND": "1110", "NOR": "1000"}
    gates, tests = rows(files["netlist.csv"]), list(csv.DictReader(files["measurements.csv"].splitlines()))

    def explains(test, faulty, stuck):
        signals = {name: test[name] for name in "ABCDE"}
        for name, kind, a, b in gates:
            signals[name] = stuck if name == faulty else truth[kind][int(signals[a] + signals[b], 2)]
        return all(signals[name] == value for name, value in test.items() if name != "board")

    for board in {test["board"] for test in tests}:
        for fault in ((gate[0], stuck) for gate in gates for stuck in "01"):
            if all(explains(test, *fault) for test in tests if test["board"] == board):
                yield [board, *fault]


ORACLES = {"law": deadlines, "projects": schedule, "payroll": wages, "electronics": faults}
