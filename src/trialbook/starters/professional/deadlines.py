"""Law: work out a contract's deadlines, under its own rules for counting time."""

import calendar
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

from trialbook.starters.dice import Dice
from trialbook.starters.professional.model import Files, Kind, Minds, Row, read_csv, write_csv

_BRIEF = """\
Work out the deadlines under the supply contract in contract.md, as changed by amendment.md. The contract \
says how time is counted. events.csv says what has happened, and holidays.csv lists the public holidays.

Write one row for each deadline in part 2 of the contract. Give its name as the contract writes it (such \
as Payment Deadline), and its date as YYYY-MM-DD."""

_CONTRACT = """\
# Supply contract

## 1. Counting time

1.1 A Business Day is any day but a Saturday, a Sunday or a day in holidays.csv.

1.2 The day from which a period is measured is not counted, whether the period runs forwards or backwards.

1.3 A period in months ends on the day with the same number in its last month or, if that month has no \
such day, on that month's last day.

1.4 A deadline that would fall on a day that is not a Business Day moves to the next Business Day if its \
period runs forwards, and to the previous one if it runs backwards. A period that is measured from another \
deadline is measured from that deadline as moved.

1.5 An event takes place on its date in events.csv. But one that was sent by post takes place {post} \
Business Days after that date.

## 2. Deadlines

{clauses}
"""
_CLAUSE = re.compile(
    r"^(?:2\.\d )?The ([\w ]+) is (\d+) (days|Business Days|months) (after|before) the ([\w ]+)\.", re.M
)
_POST = re.compile(r"by post takes place (\d+)")

_PERIODS = {"days": (10, 14, 21, 30, 45, 60), "Business Days": (5, 7, 10, 15, 20), "months": (2, 3, 6, 9)}
#: Each deadline's name, the units that its period may have, and what it is measured from.
_TERMS = (
    ("Inspection Deadline", ("Business Days",), "after", "Delivery"),
    ("Warranty Deadline", ("months",), "after", "Delivery"),
    ("Payment Deadline", ("days", "Business Days"), "after", "Invoice"),
    ("Dispute Deadline", ("days", "Business Days"), "before", "Payment Deadline"),
    ("Cure Deadline", ("days", "Business Days"), "after", "Notice of Defect"),
    ("Arbitration Deadline", ("days", "months"), "after", "Cure Deadline"),
    ("Renewal Deadline", ("days", "months"), "before", "End of Term"),
)


@dataclass(frozen=True, slots=True)
class _Clause:
    name: str
    count: int
    unit: str
    way: str
    start: str

    def __str__(self) -> str:
        return f"The {self.name} is {self.count} {self.unit} {self.way} the {self.start}."


def _draw(dice: Dice) -> tuple[Files, list[Row]]:
    clauses = []
    for name, units, way, start in _TERMS:
        unit = dice.one_of(units)
        # A dispute must be raised between the invoice and its payment.
        periods = (2, 3) if name == "Dispute Deadline" else _PERIODS[unit]
        clauses.append(_Clause(name, dice.one_of(periods), unit, way, start))
    old = dice.one_of([clause for clause in clauses if clause.name != "Dispute Deadline"])
    new = replace(old, count=dice.one_of([count for count in _PERIODS[old.unit] if count != old.count]))

    delivery, post = date(2025, 1, 1) + timedelta(dice.between(0, 700)), dice.between(2, 4)
    events = [
        ("Delivery", delivery, "hand"),
        ("Invoice", delivery + timedelta(dice.between(1, 9)), dice.one_of(["post", "email"])),
        ("Notice of Defect", delivery + timedelta(dice.between(10, 30)), "post"),
        ("End of Term", _add_months(date(delivery.year, 1, 31), delivery.month + dice.between(11, 14)), ""),
    ]
    holidays = [delivery + timedelta(28 * month + dice.between(1, 28)) for month in range(18)]
    numbered = "\n\n".join(f"2.{at} {clause}" for at, clause in enumerate(clauses, 1))
    files = {
        "contract.md": _CONTRACT.format(post=post, clauses=numbered),
        "amendment.md": f"# Amendment\n\nFrom the start of the contract, clause 2.{clauses.index(old) + 1} "
        f"is replaced by:\n\n{new}\n",
        "events.csv": write_csv(("event", "date", "sent_by"), events),
        "holidays.csv": write_csv(("date",), ([day] for day in holidays)),
    }
    dates = {name: _add_business_days(day, post * (by == "post"), holidays) for name, day, by in events}
    return files, _deadlines([new if clause is old else clause for clause in clauses], dates, holidays)


def _solve(files: Files, minds: Minds) -> list[Row]:
    text = files["contract.md"] + (files["amendment.md"] if minds() else "")
    clauses = {name: _Clause(name, int(count), *rest) for name, count, *rest in _CLAUSE.findall(text)}
    holidays = [date.fromisoformat(row["date"]) for row in read_csv(files["holidays.csv"])] if minds() else []
    post = int(_POST.findall(text)[0]) if minds() else 0
    dates = {
        row["event"]: _add_business_days(
            date.fromisoformat(row["date"]), post * (row["sent_by"] == "post"), holidays
        )
        for row in read_csv(files["events.csv"])
    }
    return _deadlines(clauses.values(), dates, holidays)


def _deadlines(
    clauses: Iterable[_Clause], events: Mapping[str, date], holidays: Collection[date]
) -> list[Row]:
    dates, rows = dict(events), []
    for clause in clauses:
        start, sign = dates[clause.start], 1 if clause.way == "after" else -1
        if clause.unit == "days":
            day = start + timedelta(sign * clause.count)
        elif clause.unit == "months":
            day = _add_months(start, sign * clause.count)
        else:
            day = _add_business_days(start, sign * clause.count, holidays)
        dates[clause.name] = _rolled(day, sign, holidays)
        rows.append([clause.name, str(dates[clause.name])])
    return rows


def _rolled(day: date, sign: int, holidays: Collection[date]) -> date:
    while day.weekday() >= calendar.SATURDAY or day in holidays:
        day += timedelta(sign)
    return day


def _add_business_days(day: date, count: int, holidays: Collection[date]) -> date:
    sign = 1 if count > 0 else -1
    for _ in range(abs(count)):
        day = _rolled(day + timedelta(sign), sign, holidays)
    return day


def _add_months(day: date, count: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + count, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


DEADLINES = Kind(
    "deadlines",
    _BRIEF,
    ("contract.md", "amendment.md", "events.csv", "holidays.csv"),
    "deadlines.csv",
    ("name", "date"),
    (),
    _draw,
    _solve,
    credit_by="name",
)
