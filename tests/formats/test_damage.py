"""Damaged files are read soundly or refused with a message. Nothing else may come out."""

import gzip
import json
import random

import pytest

from tests.formats.samples import FILES, TABLE, write, zipped
from tests.formats.test_table import parquet, workbook
from trialbook.api.load import load, load_trials
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import STATUSES

ROUNDS = 15
ALL = FILES | {
    "t.xlsx": workbook(),
    "t.parquet": parquet(),
    "t.csv.gz": gzip.compress(TABLE.encode(), mtime=0),
    "t.zip": zipped({"t.csv": TABLE}),
}
STRANGE = [
    None,
    True,
    -1,
    0,
    0.5,
    1e308,
    10**30,
    float("nan"),
    "",
    "x",
    "\ud800",
    "\0",
    [],
    [[]],
    [1],
    {},
    {"a": 1},
]


def damage_bytes(data, dice):
    at, span = dice.randrange(len(data)), dice.randrange(1, 30)
    return dice.choice(
        [
            data[:at],
            data[:at] + data[at + span :],
            data[:at] + dice.randbytes(1) + data[at + 1 :],
            data[:at] + bytes(span) + data[at + span :],
            data[: at + span] + data[at:],
        ]
    )


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def damage_value(value, dice):
    value = json.loads(json.dumps(value))
    holder, key = dice.choice(list(places(value)))
    if dice.random() < 0.2:
        del holder[key]
    else:
        holder[key] = dice.choice(STRANGE)
    return value


def check(path):
    try:
        frame = load(path).frame
        assert len(load_trials(path)) == frame.height
    except TrialbookError as error:
        assert path.name in str(error)
        return
    assert not frame.select("system", "task", "trial").is_duplicated().any()
    assert not any(frame[name].has_nulls() for name in ("system", "task", "trial"))
    assert set(frame["status"]) <= set(STATUSES)
    assert frame["reward"].is_between(0, 1).all()


@pytest.mark.parametrize("name", ALL)
def test_damage_never_gives_a_traceback(tmp_path, name):
    dice, path = random.Random(name), tmp_path / name
    sound = write(path, ALL[name]).read_bytes()
    assert load(path).frame.height
    for _ in range(ROUNDS):
        check(write(path, damage_bytes(sound, dice)))
        if not isinstance(ALL[name], str | bytes):
            check(write(path, damage_value(ALL[name], dice)))


@pytest.mark.parametrize("name", [name for name in ALL if not name.endswith((".csv", ".jsonl"))])
def test_a_document_that_is_cut_off_is_always_refused(tmp_path, name):
    dice, sound = random.Random(name), write(tmp_path / name, ALL[name]).read_bytes()
    write(tmp_path / "good.csv", TABLE)
    for _ in range(6):
        write(tmp_path / name, sound[: dice.randrange(len(sound) - 2)])
        with pytest.raises(TrialbookError, match=name):
            load(tmp_path)
