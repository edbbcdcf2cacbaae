import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialbook.tables.encoding import decode, to_utf8

TABLES = [
    "task;passed\n✓;✓\n",
    "task,passed\né,✗\né,✓\n",
    '"id","prompt"\n"1","∑x²≤√π"\n',
    "sep=;\r\ntask;cost\n€2;€2\n",
    "Übersicht 2024\ntask,passed\nÄÖÜ,1\n",
    "任务,结果\n一,1\n二,0\n三,1\n",
    '{"task": "“é”", "passed": 1}\n',
]


@pytest.mark.parametrize("text", TABLES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_table_is_read_rightly_though_it_looks_like_no_prose(text, encoding):
    notices = []
    assert to_utf8(text.encode(encoding), "t", notices) == text.encode()
    assert len(notices) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize("text", [*TABLES, "", "é", "✓", "€2", "café", "Größe", "\x1b[31mError: é\x1b[0m"])
def test_any_text_in_utf8_is_read_as_utf8(text):
    assert decode(text.encode(), "t") == text


_CELLS = ["✓", "✗", "№", "→", "½", "Ø", "§1", "°C", "µs", "“q”", "Größe", "任务", "задача", "😀", "task", "1"]


@given(st.lists(st.lists(st.sampled_from(_CELLS), min_size=1, max_size=4), min_size=1, max_size=6))
def test_utf8_is_never_taken_for_another_encoding(rows):
    data = "\n".join(map(",".join, rows)).encode()
    assert to_utf8(data, "t.csv") == data
