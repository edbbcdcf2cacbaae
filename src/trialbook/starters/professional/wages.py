"""Payroll: work out a fortnight's gross pay from the time clock."""

from collections import Counter
from datetime import date, datetime, time, timedelta

from trialbook.starters.dice import Dice
from trialbook.starters.professional.model import (
    Files,
    Kind,
    Minds,
    Row,
    always,
    cents_in,
    money,
    read_csv,
    write_csv,
)

_BRIEF = """\
Work out each employee's gross pay for the shifts in shifts.csv, at the rates in staff.csv.

- A shift whose end is earlier than its start ends on the next day. The clocks do not change.
- A shift of more than 6 hours includes 30 minutes of unpaid break. All other minutes are paid.
- All of a shift belongs to the date on which it starts, and to that date's week. Weeks run from Monday to \
Sunday.
- In each week, the paid minutes beyond the employee's weekly_hours are overtime.
- Each paid minute earns the hourly_rate / 60. Overtime earns half of that again on top.
- Each paid minute of a Sunday's shift earns a further quarter of the hourly_rate / 60, overtime or not.
- Round only each employee's total, to the cent, with half a cent going up.

Write one row for each employee, with their totals over all weeks: paid minutes (overtime included), \
overtime minutes, and gross pay (such as 1234.50)."""

_SUNDAY = 6


def _draw(dice: Dice) -> tuple[Files, list[Row]]:
    monday = date(2025, 1, 6) + timedelta(weeks=dice.between(0, 100))
    staff, shifts = [], []
    for number in sorted(dice.some_of(range(100, 999), 4)):
        staff.append([f"E{number}", money(dice.between(1400, 3200)), dice.one_of([20, 24, 30, 35])])
        usual = dice.one_of([6, 9, 14, 21])
        for day in dice.some_of(range(14), dice.between(7, 9)):
            start = datetime.combine(monday + timedelta(day), time(usual, 15 * dice.between(0, 3)))
            end = start + timedelta(
                minutes=dice.one_of([360, 5 * dice.between(48, 120), 5 * dice.between(84, 120)])
            )
            shifts.append([str(start.date()), f"E{number}", f"{start:%H:%M}", f"{end:%H:%M}"])
    files = {
        "staff.csv": write_csv(("employee", "hourly_rate", "weekly_hours"), staff),
        "shifts.csv": write_csv(("date", "employee", "start", "end"), sorted(shifts)),
    }
    return files, _solve(files, always)


def _solve(files: Files, minds: Minds) -> list[Row]:
    longest_unbroken, by_week, pays_sundays = 360 if minds() else 359, minds(), minds()
    shifts, rows = read_csv(files["shifts.csv"]), []
    for person in read_csv(files["staff.csv"]):
        weeks, sunday = Counter[int](), 0
        for shift in (shift for shift in shifts if shift["employee"] == person["employee"]):
            day = date.fromisoformat(shift["date"])
            minutes = (_minutes(shift["end"]) - _minutes(shift["start"])) % (24 * 60)
            minutes -= 30 * (minutes > longest_unbroken)
            weeks[day.isocalendar().week] += minutes
            sunday += minutes * (pays_sundays and day.weekday() == _SUNDAY)
        beyond = [minutes - 60 * int(person["weekly_hours"]) for minutes in weeks.values()]
        overtime = sum(max(minutes, 0) for minutes in beyond) if by_week else max(sum(beyond), 0)
        quarter_minutes = 4 * weeks.total() + 2 * overtime + sunday
        cents = (cents_in(person["hourly_rate"]) * quarter_minutes + 120) // 240
        rows.append([person["employee"], str(weeks.total()), str(overtime), money(cents)])
    return rows


def _minutes(clock: str) -> int:
    return 60 * int(clock[:2]) + int(clock[3:])


_FIGURES = ("paid_minutes", "overtime_minutes", "gross_pay")
WAGES = Kind(
    "wages", _BRIEF, ("staff.csv", "shifts.csv"), "pay.csv", ("employee", *_FIGURES), _FIGURES, _draw, _solve
)
