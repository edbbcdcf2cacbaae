import pytest

from trialbook.tables.durations import minutes_in, unit_of

NINETY = (
    "90|90,0|9e1|90 min.|90 Minuten|5400s|5 400 s|1,5 h|1.5 Std.|1h30|1 h 30|1h30m|1 hour 30 minutes"
    "|\uff19\uff10|5\u202f400 s|1h 29m 60s|1:30:00|01:30:00|PT1H30M|0 days 01:30:00"
)


@pytest.mark.parametrize("cell", NINETY.split("|"))
def test_ways_to_write_a_time(cell):
    assert minutes_in([cell], 60) == {cell: 90}


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["1.200", "1,5"], 1200),
        (["1,200", "1.5"], 1200),
        (["1,200", "1,5"], 1.2),
        (["1.200", "2.5 h"], 1.2),
        (["1.250", "30.000"], 1.25),
        (["1 day, 2:00:00"], 1560),
        (["36:00:00"], 2160),
        (["2m30"], 2.5),
    ],
)
def test_the_other_cells_settle_the_mark(cells, minutes):
    assert minutes_in(cells, 60)[cells[0]] == minutes


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["1.200", "30"], "between thousands"),
        (["1,200"], "between thousands"),
        (["1.200", "1,5", "2.5"], "between thousands"),
        (["1:30"], "hours and minutes, or"),
        (["2 days"], "how many hours"),
        *(
            ([cell], "not a time")
            for cell in ("50%", "$5", "1-2 h", "1h-2h", "1h5", "30m 1h", "inf", "p5", "<5")
        ),
    ],
)
def test_what_reads_two_ways_or_not_at_all_is_refused(cells, problem):
    assert problem in str(minutes_in(cells, 60)[cells[0]])


def test_the_unit_may_stand_anywhere_in_the_name():
    names = ("length", "hours_estimate", "time_hours_human", "work_h", "zeit_sekunden", "s_curve_time")
    assert [*map(unit_of, names)] == [60, 3600, 3600, 3600, 1, 60]
    for name in ("estimate_weeks", "min_hours"):
        with pytest.raises(ValueError, match=r"how many hours|more than one"):
            unit_of(name)
