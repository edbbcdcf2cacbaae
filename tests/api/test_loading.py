"""Books, written by real runs."""

import random
import shutil

import pytest

from tests.formats.samples import codes, write
from tests.formats.test_damage import check, damage_bytes
from trialbook.api.load import load, load_trials
from trialbook.records.errors import TrialbookError

SUITE = """
name: echo
trials: 2
systems: [{name: ours, agent: {command: [echo, "{prompt}"]}}]
tasks:
  - {id: "007", prompt: hello, expect: hello, domain: law}
  - id: b
    prompt: hello there
    criteria: [{id: greets, contains: hello, weight: 3}, {id: signs, contains: bye, gate: true}]
"""


@pytest.fixture
def books(cli, tmp_path):
    write(tmp_path / "suite.yaml", SUITE)
    for name in ("old", "new"):
        assert cli("run", "suite.yaml", "--book", f"runs/{name}.db").code == 0
    return tmp_path / "runs"


def test_books_stay_apart_unless_merged_and_a_copy_counts_once(books):
    shutil.copy(books / "old.db", books / "old-copy.db")
    table = load(books)
    assert table.frame["system"].to_list() == ["ours@new"] * 4 + ["ours@old"] * 4
    assert codes(table) == ["duplicate-file", "kept-apart"]
    assert load(books, merge=True).frame.filter(system="ours", task="b")["trial"].to_list() == [1, 2, 3, 4]


def test_full_trials_have_the_tables_names_and_numbers(books):
    (apart,) = load_trials(books, system="ours@old", task="b", trial=2)
    (merged,) = load_trials(books, merge=True, system="ours", task="b", trial=4)
    assert (apart.answer.strip(), apart.seconds) == ("hello there", merged.seconds)
    archive = shutil.make_archive(books.parent / "runs", "gztar", books)
    assert load_trials(archive, system="ours@old", task="b", trial=2) == [apart]


def test_a_damaged_book_is_named(books):
    dice, sound = random.Random(0), (books / "old.db").read_bytes()
    for cut in (0, 10, 100, len(sound) // 2):
        write(books / "old.db", sound[:cut])
        with pytest.raises(TrialbookError, match=r"old\.db"):
            load(books)
    for _ in range(20):
        check(write(books / "old.db", damage_bytes(sound, dice)))


def test_scoring_an_export_gives_the_books_figures(cli, books):
    figures = cli("score", books / "old.db", "--json").json["systems"]
    for output in (["t.csv"], ["t.jsonl"], ["t.parquet"], ["atif", "--what", "trajectories"]):
        assert cli("export", books / "old.db", "-o", *output).code == 0
        assert cli("score", output[0], "--json").json["systems"] == figures
    assert "is a book" in cli("export", "t.csv", "-o", books / "new.db", "--format", "csv").err
