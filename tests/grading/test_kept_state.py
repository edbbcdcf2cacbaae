"""A state is kept only where it comes back exactly, and a corrected check then sees it."""

import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, PrivateAttr, field_validator

import trialbook
from tests.grading.judges.judged import codes, suite_of, value
from trialbook.grading.kept_state import MOST_CHARACTERS, StateLost, state_as_json, state_from_json
from trialbook.records.secrets import Scrubber

pytestmark = pytest.mark.usefixtures("here")

KEY = 'sk-"quoted"-key'


class Stage(Enum):
    OPEN = 1
    PAID = 2


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Line:
    item: str


@dataclass
class Shop:
    orders: list = field(default_factory=list)
    opened: int = 0

    def __post_init__(self):
        self.opened += 1


class Account(BaseModel):
    cents: int
    lines: list[Line] = []
    _note: str = PrivateAttr("")

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


class Cart(dict):
    pass


def kept(state):
    return state_as_json(state, Scrubber([KEY]))


def circle():
    items = []
    items.append(items)
    return items


def local_class():
    @dataclass
    class Local:
        x: int

    return Local(1)


@pytest.mark.parametrize(
    "state",
    [
        None,
        {"b": [1, 1.0, True, "é"], "a": {"$": "tuple", "value": []}},
        {1: (2, {3}), (4, 5): frozenset([6]), None: b"\xff", "n": float("-inf")},
        [Counter("aab"), OrderedDict(a=1), defaultdict(list, a=[1]), deque([1], 3), SimpleNamespace(a=())],
        [
            Decimal("19.90"),
            UUID(int=1),
            date(2020, 1, 2),
            timedelta(1, 2, 3),
            datetime(2020, 1, 2, tzinfo=UTC),
        ],
        Shop([Line("lamp"), Stage.PAID, Point(1, 2), Account(cents=2, lines=[Line("bulb")])]),
    ],
)
def test_a_state_comes_back_with_its_types(state):
    back = state_from_json(kept(state))
    assert (back, repr(back)) == (state, repr(state))


_HASHABLE = st.none() | st.booleans() | st.integers() | st.text("a$é\0") | st.binary(max_size=3)


@given(
    st.recursive(
        _HASHABLE | st.floats(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(_HASHABLE, inner),
        max_leaves=12,
    )
)
def test_any_nesting_comes_back(state):
    assert repr(state_from_json(kept([state, state]))) == repr([state, state])


def test_what_equality_does_not_show_comes_back_too():
    shop, account = Shop([{"id": (1, 2)}]), Account(cents=1)
    shop.added_later, account._note = shop.orders[0], "private"
    shop, account, again = state_from_json(kept([shop, account, shop]))
    assert (again is shop, shop.added_later is shop.orders[0]) == (True, True)
    assert (account._note, account.model_fields_set) == ("private", {"cents"})


@pytest.mark.parametrize(
    "make",
    [
        *(object, Cart, circle, local_class),
        lambda: defaultdict(lambda: 1),
        lambda: datetime(2020, 1, 2, tzinfo=timezone(timedelta(hours=1), "CET")),
        lambda: "x" * MOST_CHARACTERS,
        lambda: {"header": f"Bearer {KEY}"},
        lambda: {KEY: 1},
        lambda: KEY.encode(),
        lambda: "\ud800",
        lambda: {"database": __file__},
    ],
)
def test_any_other_state_is_not_kept(make):
    assert kept(make()) is None


def test_a_class_that_has_changed_or_is_not_loaded_is_not_guessed_at():
    text = kept(Shop())
    for changed in (text.replace('"opened"', '"closed"'), text.replace(__name__, "this")):
        with pytest.raises(StateLost):
            state_from_json(changed)
    assert "this" not in sys.modules
    for name in ("subprocess:Popen", "os:system"):
        with pytest.raises(StateLost):
            state_from_json(
                json.dumps({"$": "instance", "value": {"class": name, "fields": [], "holds": {}}})
            )


def order(item: str, state):
    """Orders the item."""
    state.orders.append((item, 1))


def agent(prompt, trial):
    trial.call("order", item=prompt)
    return "done"


def shop_suite(check, **more):
    more = {"setup": lambda task: Shop(), "tools": [order], **more}
    return suite_of([], ("lamp", "bulb"), [{"id": "ordered", "python": check}], agent, **more)


def empties(state):
    state.orders.clear()
    return False


def one_lamp(state):
    return isinstance(state, Shop) and state.orders == [("lamp", 1)]


def test_a_corrected_check_sees_the_state_as_the_first_checks_found_it():
    run = trialbook.run(shop_suite(empties))
    graded = trialbook.grade(run, suite=shop_suite(one_lamp))
    assert (value(run), value(graded.score), "not-graded-again" in codes(graded)) == (0, 0.5, False)


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"teardown": lambda state: None}, "what tear-down removed"),
        ({"setup": lambda workdir: Shop([f"sqlite:///{workdir}/new.db"])}, "state, which is gone"),
    ],
)
def test_a_state_that_may_stand_for_something_gone_is_not_checked_again(more, why):
    run = trialbook.run(shop_suite(lambda state: True, **more))
    graded = trialbook.grade(run, suite=shop_suite(empties, **more))
    (told,) = [notice.message for notice in graded.warnings if notice.code == "not-graded-again"]
    assert (value(graded.score), why in told) == (1, True)
