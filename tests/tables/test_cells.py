import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialbook.tables.cells import normal_header, parse_flag, parse_number


@pytest.mark.parametrize(
    ("text", "number"),
    {
        "0,5": 0.5,
        "0,125": 0.125,
        "1.234": 1.234,
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1\xa0234,5": 1234.5,
        "1,234,567": 1234567,
        "7%": 0.07,
        "12,5 %": 0.125,
        "$1.20": 1.2,
        "-$2": -2,
        "−3": -3,
        "1.5E-03": 0.0015,
    }.items(),
)
def test_numbers(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["", "1,234", "1,2,3", "1 2", "about 3", "nan", "1e999", "1_000", "3 km"])
def test_what_is_no_number_or_two_is_refused(text):
    with pytest.raises(ValueError, match=r"not a number|could mean|too large"):
        parse_number(text)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_reads_back_with_either_mark(number):
    assert parse_number(repr(number)) == parse_number(repr(number).replace(".", ","), ",") == number


def test_flags():
    assert all(parse_flag(text) for text in ("TRUE", " yes", "Pass", "1", "1.0", "1,0", "WAHR", "✓"))
    assert not any(parse_flag(text) for text in ("False", "no", "FAIL", "0", "0.0", "FALSCH", "not met"))


def test_headers():
    assert {normal_header(text) for text in ("Task ID", "taskId", " task-id ", "TASK_ID")} == {"task_id"}
