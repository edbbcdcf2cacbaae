import json

from hypothesis import given
from hypothesis import strategies as st

from trialbook.tables import jsontext

TRICKY = st.text('[]{}"\\nN a', max_size=6)
VALUES = st.recursive(
    TRICKY, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3)
)


def depth(value):
    if isinstance(value, str):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(VALUES)
def test_depth_is_exact_whatever_the_strings_hold(value):
    data, deep = json.dumps([value]).encode(), depth(value) + 1
    assert not jsontext.nests_deeper(data, deep)
    assert jsontext.nests_deeper(data, deep - 1)


def test_python_s_constants_and_lone_surrogates_are_read_and_text_is_untouched():
    written = json.dumps([float("nan"), -float("inf"), -1, 'x": NaN, \\', "\ud800", "\\ud800", "🙂"])
    assert jsontext.parse(written.encode(), list, "f") == [
        None,
        None,
        -1,
        'x": NaN, \\',
        "\ufffd",
        "\\ud800",
        "🙂",
    ]
