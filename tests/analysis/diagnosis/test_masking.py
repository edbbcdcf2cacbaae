import random
import string
import uuid

import pytest

from trialbook.analysis.diagnosis.masking import gist

TRACEBACK = """Traceback (most recent call last):
  File "/srv/{word}/agent.py", line {n}, in solve
    return customers[key]
           ~~~~~~~~~^^^^^
{raised}"""

#: Each is one cause, however its blanks are filled, and has this label.
CAUSES = {
    "KeyError: 'no customer C-{n}'": "KeyError: no customer …",
    "KeyError: 'C-{n}'": "KeyError: …",
    "KeyError: 'name'": "KeyError: 'name'",
    "KeyError: 'email'": "KeyError: 'email'",
    "ValueError: unknown customer '{word}'": "ValueError: unknown customer …",
    'ValueError: can\'t parse "{word} {word}"': "ValueError: can't parse …",
    "TypeError: can't parse '{word}'": "TypeError: can't parse …",
    "HTTP 429 from https://api.example.com/v1/{word}?id={n}": "HTTP 429 from …",
    "HTTP 500 from https://api.example.com/v1/{word}?id={n}": "HTTP 500 from …",
    "HTTPError: 503 Server Error: for url: http://10.0.0.{n}/x": "HTTPError: 503 Server Error: for url: …",
    "the server returned 502 for order {n}": "the server returned 502 for order …",
    "the query returned {n} rows": "the query returned … rows",
    "order {n} not found": "order … not found",
    "the command exited with code 1 after {n}.5s": "the command exited with code 1 after …",
    "the command exited with code 137 after {n} ms": "the command exited with code 137 after …",
    "Command '['ls', '{word}']' gave exit status 2.": "Command … gave exit status 2",
    "OSError: [Errno 2] No such file: '/tmp/{word}/a b.txt'": "OSError: [Errno 2] No such file: …",
    "cannot open C:\\Users\\{word}\\in.txt, data/{word}.csv or /var/{word}": "cannot open …",
    "cannot load {word}.pkl, {word}/{word}.dump or arn:aws:s3:::{word}": "cannot load …",
    "digest Q7{base62}== differs after {n} attempt(s)": "digest … differs after … attempt(s)",
    "digest Q7{base62}= differs": "digest … differs",
    "request {uuid} of {word}@mail.org failed": "request … of … failed",
    "commit {hex} is not at 0x{hex}": "commit … is not at …",
    "no reply to req_{base62} (id={word})": "no reply to … (id=…)",
    "locked since 2026-01-{day}T10:{day}:00Z": "locked since …",
    "due on {weekday}, {day} {month} 2026 10:00:00 GMT": "due on …",
    "refused by db-{n}.internal:5432 and fe80::{day}:1": "refused by …",
    "balance is -${n},000.50, {n}% short": "balance is … short",
    "AssertionError: {list} != {list}": "AssertionError: … != …",
    "AttributeError: 'NoneType' object has no attribute 'id'": None,
    "AttributeError: 'dict' object has no attribute 'id'": None,
    "ModuleNotFoundError: No module named 'yaml'": None,
    "urllib3.exceptions.ProtocolError: bad utf-8 and/or I/O": None,
    "Error code: 400 - {{'error': {{'message': '{n} is too many', 'code': 'long'}}, 'id': '{hex}'}}": (
        "Error code: 400 - … is too many; long"
    ),
    'Error code: 400 - {{"error": {{"message": "No.", "param": "{word}"}}}}': "Error code: 400 - No",
    TRACEBACK.replace("{raised}", "IndexError: no row {n}"): "IndexError: no row …",
    "it crashed: " + TRACEBACK.replace("{raised}", "EOFError\nbye {word}"): "it crashed: EOFError",
    "TypeError: no cart\n    at pay (/app/{word}.js:{n}:3)\n    at run (x.js:1:2)": "TypeError: no cart",
    "the build failed\nstep {n} of {word}\nerror: disk full": "the build failed: error: disk full",
    "the build failed:\n  no compiler\n{word}": "the build failed: no compiler",
    "\x1b[31mKunde „{word}“ für Auftrag {n} fehlt\x1b[0m": "Kunde … für Auftrag … fehlt",
    "找不到客户{n}的订单「{word}」": "找不到客户…的订单…",
    "заказ {n} не найден: «{word}»": "заказ … не найден: …",
}


def filled(template, dice):
    return template.format(
        n=dice.choice([0, 1, 7, 404, 429, dice.randrange(10**6)]),
        word="".join(dice.choices(string.ascii_lowercase, k=dice.randint(3, 9))),
        uuid=uuid.UUID(int=dice.getrandbits(128)),
        hex=f"{dice.getrandbits(32):08x}",
        base62="".join(dice.choices(string.ascii_letters + string.digits, k=10)),
        day=dice.randint(10, 28),
        weekday=dice.choice(["Mon", "Friday"]),
        month=dice.choice(["Jan", "March"]),
        list=[dice.choice([1, -2.5, "a", None]) for _ in range(dice.randrange(4))],
    )


@pytest.mark.parametrize("template", CAUSES)
def test_one_cause_has_one_label(template):
    dice = random.Random(0)
    assert {gist(filled(template, dice)) for _ in range(40)} == {CAUSES[template] or template}


@pytest.mark.parametrize(
    "piece", ["a", "'", '"a', "a/", "1.", "[", "{'", "Aa", " ", "a\n", "…, ", "a.", "0:"]
)
def test_a_huge_error_gives_a_short_label(piece):
    assert len(gist(piece * 500_000)) <= 401


def test_an_error_that_was_cut_inside_a_value_keeps_its_label():
    assert gist("ValueError: bad row 'one two thr…") == gist("ValueError: bad row 'x'")
