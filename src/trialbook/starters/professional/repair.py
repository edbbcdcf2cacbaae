"""Data: repair a customer export that several systems have written to."""

from datetime import date, datetime, timedelta

from trialbook.starters.dice import Dice
from trialbook.starters.professional.model import Files, Kind, Minds, Row, money, read_csv, write_csv

_BRIEF = """\
Repair the customer export in export.csv, which was pasted together from several systems.

- Drop repeats of the header line. Trim the spaces around every value.
- An id has five digits, but some have lost their leading zeros. Put them back.
- A customer may have several lines. Only the one with the highest revision, as a number, counts. If that \
line's status is deleted, leave the customer out.
- Write email in lower case.
- joined is written as YYYY-MM-DD, DD.MM.YYYY or MM/DD/YYYY. Write it as YYYY-MM-DD.
- country is a name or a code from countries.csv, in any letter case. Write the code, in capitals.
- balance has two decimals, after a point or a comma, and may have the other of those signs between its \
thousands. Brackets mean that it is negative. Write it as a plain number, such as -1234.50. Where it is \
n/a, leave the cell empty.

Write one row for each customer who is left."""

_COUNTRIES = {
    "AT": "Austria",
    "BR": "Brazil",
    "CA": "Canada",
    "KR": "Korea, Republic of",
    "NA": "Namibia",
    "NO": "Norway",
}
_DESKS = ("accounts", "buying", "info", "office", "orders")
_HEADER = ("id", "revision", "status", "email", "joined", "country", "balance")
_SWAP_SIGNS = str.maketrans(",.", ".,")


def _draw(dice: Dice) -> tuple[Files, list[Row]]:
    lines: list[Row] = [list(_HEADER)] * 2
    right = []
    for at, number in enumerate(dice.some_of(range(7, 20_000, 37), dice.between(12, 16))):
        # The first customer is deleted, and the second has revisions that sort wrongly as text.
        revisions = [9, 10] if at < 2 else sorted(dice.some_of(range(1, 13), dice.one_of([1, 1, 2])))
        for revision in revisions:
            latest = revision == revisions[-1]
            deleted = latest == (at == 0) and (at == 0 or dice.chance(0.3))
            clean, messy = _record(number, dice)
            lines.append([messy[0], str(revision), "deleted" if deleted else "active", *messy[1:]])
            if latest and not deleted:
                right.append(clean)
    files = {
        "export.csv": write_csv(_HEADER, dice.some_of(lines, len(lines))),
        "countries.csv": write_csv(("code", "name"), _COUNTRIES.items()),
    }
    return files, sorted(right)


def _record(number: int, dice: Dice) -> tuple[Row, Row]:
    """A customer's values, clean and as exported."""
    email = f"{dice.one_of(_DESKS)}@firm{dice.between(10, 99)}.example"
    day, code = date(2018, 1, 1) + timedelta(dice.between(0, 2500)), dice.one_of(list(_COUNTRIES))
    cents = dice.between(-200_000, 900_000)
    grouped = f"{abs(cents) // 100:,}.{abs(cents) % 100:02}"
    amount = dice.one_of([grouped, grouped.translate(_SWAP_SIGNS), money(abs(cents))])
    known = dice.chance(0.9)
    messy = [
        dice.one_of([str(number), f"{number:05}"]),
        dice.one_of([email, email.upper(), email.capitalize()]),
        day.strftime(dice.one_of(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y"])),
        dice.one_of([code, code.lower(), _COUNTRIES[code], _COUNTRIES[code].upper()]),
        (f"({amount})" if cents < 0 else amount) if known else "n/a",
    ]
    clean = [f"{number:05}", email, str(day), code, money(cents) if known else ""]
    return clean, [f" {value} " if dice.chance(0.1) else value for value in messy]


def _solve(files: Files, minds: Minds) -> list[Row]:
    by_number, drops_deleted, reads_brackets = minds(), minds(), minds()
    codes = {name.upper(): row["code"] for row in read_csv(files["countries.csv"]) for name in row.values()}
    lines = [{key: value.strip() for key, value in line.items()} for line in read_csv(files["export.csv"])]
    lines = [line for line in lines if line["id"] != "id"]
    lines.sort(key=lambda line: line["revision"].zfill(9) if by_number else line["revision"])
    return [
        [
            number,
            line["email"].lower(),
            _date(line["joined"]),
            codes[line["country"].upper()],
            _balance(line["balance"], reads_brackets),
        ]
        for number, line in {line["id"].zfill(5): line for line in lines}.items()
        if not (drops_deleted and line["status"] == "deleted")
    ]


def _date(text: str) -> str:
    form = "%d.%m.%Y" if "." in text else "%m/%d/%Y" if "/" in text else "%Y-%m-%d"
    return str(datetime.strptime(text, form).date())


def _balance(text: str, reads_brackets: bool) -> str:
    digits = "".join(filter(str.isdigit, text))
    return digits and money(int(digits) * (-1 if reads_brackets and "(" in text else 1))


REPAIR = Kind(
    "repair",
    _BRIEF,
    ("export.csv", "countries.csv"),
    "customers.csv",
    ("id", "email", "joined", "country", "balance"),
    ("balance",),
    _draw,
    _solve,
)
