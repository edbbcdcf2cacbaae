"""Projects: find each activity's earliest start and its float."""

from graphlib import TopologicalSorter

from trialbook.starters.dice import Dice
from trialbook.starters.professional.model import Files, Kind, Minds, Row, always, read_csv, write_csv

_BRIEF = """\
Schedule the building project in activities.csv and links.csv. Time is counted in whole days from 0, every \
day is worked, and any number of activities may run at once.

- An activity finishes at its start plus its days. It cannot start before its not_before.
- A link of the type finish-start means that `to` starts no earlier than the finish of `from` plus the \
lag.
- A link of the type start-start means that `to` starts no earlier than the start of `from` plus the lag.
- A link of the type finish-finish means that `to` finishes no earlier than the finish of `from` plus the \
lag.
- The project ends at the latest finish, when every activity starts as early as it can.

Write one row for each activity: its name, its earliest start, and its float. The float is the most days \
by which it could start later, with other activities moving as they must, and the project still end on \
time."""

_WORK = (
    "survey", "excavation", "drains", "foundations", "frame", "roof", "windows",
    "plumbing", "wiring", "plaster", "floors", "painting", "handover",
)  # fmt: skip
_TYPES = ("finish-start", "finish-start", "finish-start", "start-start", "finish-finish")


def _draw(dice: Dice) -> tuple[Files, list[Row]]:
    activities = [
        [name, dice.between(2, 14), dice.between(2 * at, 4 * at) if dice.chance(0.35) else 0]
        for at, name in enumerate(_WORK)
    ]
    links = [
        [before, name, dice.one_of(_TYPES), dice.one_of([0, 0, 1, 2, 3, 5])]
        for at, name in enumerate(_WORK)
        for before in dice.some_of(_WORK[max(at - 4, 0) : at], dice.between(1, 2))
    ]
    files = {
        "activities.csv": write_csv(
            ("activity", "days", "not_before"), dice.some_of(activities, len(activities))
        ),
        "links.csv": write_csv(("from", "to", "type", "lag"), dice.some_of(links, len(links))),
    }
    return files, _solve(files, always)


def _solve(files: Files, minds: Minds) -> list[Row]:
    reads_types, adds_lags, waits = minds(), minds(), minds()
    activities = read_csv(files["activities.csv"])
    days = {row["activity"]: int(row["days"]) for row in activities}
    # For each activity, the least days from each predecessor's start to its own.
    gaps: dict[str, dict[str, int]] = {name: {} for name in days}
    for link in read_csv(files["links.csv"]):
        before, after = link["from"], link["to"]
        ends = link["type"].split("-") if reads_types else ["finish", "start"]
        gap = days[before] * (ends[0] == "finish") - days[after] * (ends[1] == "finish")
        gaps[after][before] = gap + int(link["lag"]) * adds_lags
    order = list(TopologicalSorter(gaps).static_order())

    earliest = {row["activity"]: int(row["not_before"]) * waits for row in activities}
    for name in order:
        earliest[name] = max(
            [earliest[name], *(earliest[before] + gap for before, gap in gaps[name].items())]
        )
    end = max(earliest[name] + days[name] for name in days)
    latest = {name: end - days[name] for name in days}
    for name in reversed(order):
        for before, gap in gaps[name].items():
            latest[before] = min(latest[before], latest[name] - gap)
    return [[name, str(earliest[name]), str(latest[name] - earliest[name])] for name in days]


SCHEDULE = Kind(
    "schedule",
    _BRIEF,
    ("activities.csv", "links.csv"),
    "schedule.csv",
    ("activity", "start", "float"),
    ("start", "float"),
    _draw,
    _solve,
)
