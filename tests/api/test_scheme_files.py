import pytest

from tests.analysis.tables import codes, table, tries
from trialbook.api.score import check_scheme, score
from trialbook.records.errors import TrialbookError
from trialbook.records.table import Source

ROWS = tries("11", "10", "00", domain=["x", "x", "Law"], reward=0.5)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("repeats: pass^k\nk: 2\nweighting: domain", 0.25),
        ("repeats: pass@2", 2 / 3),
        ("domains: {LAW: reward}", 2 / 3),
    ],
)
def test_a_scheme_of_ones_own(tmp_path, text, value):
    (tmp_path / "ours.yaml").write_text(text)
    result = score(table(ROWS), scheme=tmp_path / "ours.yaml")
    assert (result.scheme.name, result.systems[0].score.value) == ("ours", pytest.approx(value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("value: pass\nweigting: task", r"line 2: .*Did you mean 'weighting'"),
        ("k: many", r"line 1: .*`k: 3`"),
        ("value: rewards", "Did you mean 'reward'"),
        ("value: reward\nrepeats: pass^k", "its value must be pass"),
        ("k: 3", "Leave k out"),
        ("value: [", "not valid YAML"),
        ("", "holds keys and values"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(tmp_path, text, message):
    (tmp_path / "ours.yaml").write_text(text)
    with pytest.raises(TrialbookError, match=f"ours.yaml.*{message}"):
        check_scheme("ours.yaml", tmp_path)


def test_a_books_scheme_file_is_found_from_any_folder(tmp_path):
    (tmp_path / "ours.yaml").write_text("value: reward")
    book = Source(str(tmp_path / "runs" / "first.db"), "book", scheme="ours.yaml")
    assert score(table(ROWS, [book])).scheme.value == "reward"


def test_a_suites_scheme_is_checked_without_data(tmp_path):
    for name in ("tau", "pass^12", "reward,split=hidden"):
        check_scheme(name, tmp_path)
    for name, message in {"gdpz": "Did you mean 'gdpx'", "gone.yaml": "Cannot read"}.items():
        with pytest.raises(TrialbookError, match=message):
            check_scheme(name, tmp_path)


@pytest.mark.parametrize(
    ("asked", "used", "noticed"),
    [
        (["reward", "reward"], "reward", False),
        (["reward", None], "pass@1", True),
        (["gated"], "pass@1", True),
    ],
)
def test_the_default_is_the_scheme_that_the_sources_agree_on(asked, used, noticed):
    result = score(table(ROWS, [Source(str(at), "book", scheme=name) for at, name in enumerate(asked)]))
    assert (result.scheme.name, "scheme-not-applied" in codes(result)) == (used, noticed)
