"""Words the time horizons."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.horizon import FEWEST_FAMILIES, RATES, Horizon, SystemHorizon
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Aside, Block, Cell, Heading, Paragraph, named, table
from trialbook.reporting.translation import _


def horizon_blocks(systems: Sequence[SystemHorizon]) -> Iterator[Block]:
    if not systems:
        return
    yield Heading(_("Time horizon"))
    yield Paragraph(_("The length of task, in a person's time, that each system finishes at this rate."))
    header = [_("System"), *(numbers.percent(rate, 0) for rate in RATES), _("Tasks"), _("Families")]
    rows: Iterator[list[Cell | str]] = (
        [
            named(each.system),
            *(Cell(_value(horizon, each), _interval(horizon)) for horizon in each.horizons),
            numbers.count(each.tasks),
            numbers.count(each.families),
        ]
        for each in systems
    )
    yield table(header, rows, text=(0, 1, 2))
    notes = [
        _(
            "In brackets is the 95% interval, from resampling the families of tasks. It is open or missing "
            "where it reaches past the shortest or the longest task."
        )
    ]
    if any(each.families < FEWEST_FAMILIES for each in systems):
        notes.append(_("With fewer than {count} families there is no interval.", count=FEWEST_FAMILIES))
    yield Aside(" ".join(notes))


def _value(horizon: Horizon, system: SystemHorizon) -> str:
    match horizon.unknown:
        case "longer":
            return _("beyond the longest task, of {time}", time=_time(system.longest))
        case "shorter":
            return _("below the shortest task, of {time}", time=_time(system.shortest))
        case "separated" if system.gap:
            passed, failed = map(_time, system.gap)
            return _(
                "unknown: passes end at {passed}, failures start at {failed}", passed=passed, failed=failed
            )
        case "no-decline":
            return _("unknown: it does no worse on longer tasks")
        case "one-length":
            return _("unknown: all tasks are equally long")
    return MISSING if horizon.value is None else _time(horizon.value)


def _interval(horizon: Horizon) -> str:
    if horizon.low and horizon.high:
        return numbers.from_to(_time(horizon.low), _time(horizon.high))
    if horizon.low:
        return _("{time} or more", time=_time(horizon.low))
    if horizon.high:
        return _("{time} or less", time=_time(horizon.high))
    return _("no interval") if horizon.value else ""


def _time(minutes: float) -> str:
    size, unit = (
        (60 * minutes, "s") if minutes < 1 else (minutes, "min") if minutes < 120 else (minutes / 60, "h")
    )
    return f"{numbers.significant(size, 0, 2)} {unit}"
