import json

from hypothesis import given, settings
from hypothesis import strategies as st

from trialbook.api.judges import judges

KEYS = st.tuples(
    st.sampled_from(["claude-a", "x"]),
    st.sampled_from(["t1", "t2"]),
    st.sampled_from([1, 2]),
    st.sampled_from(["a", "b"]),
    st.sampled_from(["claude", "gpt", "human:a", "human:b", "code"]),
)


def figures(entry):
    if isinstance(entry, dict):
        yield from [entry] if "low" in entry else figures(list(entry.values()))
    elif isinstance(entry, list):
        for inner in entry:
            yield from figures(inner)


@settings(max_examples=12)
@given(
    st.dictionaries(KEYS, st.sampled_from([True, False, None]), min_size=5, max_size=50),
    st.sampled_from(["pass@1", "reward,errors=exclude", "pass^2"]),
)
def test_a_ragged_table_gives_sound_figures(verdicts, scheme):
    names = ("system", "task", "trial", "criterion", "judge")
    verdicts = {("x", "t1", 1, "a", "gpt"): True} | verdicts
    found = judges(
        [dict(zip(names, key, strict=True), met=met) for key, met in verdicts.items()], scheme=scheme
    )
    assert found.to_markdown() and found.to_frame().height == len(found.judges)
    for figure in figures(json.loads(json.dumps(found.to_dict(), allow_nan=False))):
        assert -1 <= figure["low"] <= figure["value"] <= figure["high"] <= 1
