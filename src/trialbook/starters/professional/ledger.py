"""Finance: reconcile a cash ledger with the bank's statement."""

import re
from collections import defaultdict
from datetime import date, timedelta

from trialbook.starters.dice import Dice
from trialbook.starters.professional.model import (
    Files,
    Kind,
    Minds,
    Row,
    cents_in,
    money,
    read_csv,
    write_csv,
)

_BRIEF = """\
Reconcile the cash ledger in ledger.csv with the bank's statement in bank.csv, for the month of the \
ledger's entries.

- A ledger entry's amount is money_in minus money_out. Ignore entries whose status is void.
- Ignore bank lines that are dated after that month.
- Each bank line's text names one reference, in any letter case, with a hyphen, a space or nothing before \
its number, and with or without leading zeros: "tx 42" means TX-0042.
- The bank may show one payment as several lines. For each reference, compare its total in the bank with \
its total in the ledger.

Write one row for each reference whose totals differ. Give its reference in the form TX-0042, its \
difference as the bank's total minus the ledger's (such as -12.50), and as its finding the first of these \
that applies:
- not_in_bank: it has no bank line.
- not_in_ledger: it has no ledger entry.
- duplicate: it has more than one ledger entry.
- wrong_sign: the totals differ only in their sign.
- wrong_amount: any other difference."""

_FINDINGS = ("not_in_bank", "not_in_ledger", "duplicate", "wrong_sign", "wrong_amount")
_PARTIES = ("Alder Freight", "Birch Foods", "Cedar Print", "Elm Tools", "Hazel Media", "Larch, Oak & Co")


def _draw(dice: Dice) -> tuple[Files, list[Row]]:
    first = date(dice.between(2024, 2027), dice.between(1, 12), 1)
    cases = [case for case in (*_FINDINGS, "late", "voided") for _ in range(dice.between(1, 2))]
    cases += ["agrees"] * dice.between(12, 18)
    ledger, bank, right = [], [], []
    for case, number in zip(cases, dice.some_of(range(10, 1500), len(cases)), strict=True):
        reference, party = f"TX-{number:04}", dice.one_of(_PARTIES)
        day = first + timedelta(dice.between(0, 24))
        amount = dice.between(2_000, 480_000) * dice.one_of([1, -1])
        entries = _entries(case, amount, dice)
        for cents, status in entries:
            sides = (money(cents), "") if cents > 0 else ("", money(-cents))
            ledger.append([str(day), reference, party, *sides, status])
        cleared = (
            first + timedelta(dice.between(31, 35)) if case == "late" else day + timedelta(dice.between(0, 3))
        )
        for cents in _payments(amount, dice) if case != "not_in_bank" else []:
            named = dice.one_of([reference, reference, f"tx {number}", f"TX{number:04}", f"Tx-{number}"])
            bank.append([str(cleared), f"{party.upper()} REF {named}", money(cents)])
        banked = 0 if case in ("late", "not_in_bank") else amount
        if difference := banked - sum(cents for cents, status in entries if status == "posted"):
            right.append([reference, "not_in_bank" if case == "late" else case, money(difference)])
    files = {
        "ledger.csv": write_csv(
            ("date", "reference", "party", "money_in", "money_out", "status"), sorted(ledger)
        ),
        "bank.csv": write_csv(("date", "text", "amount"), sorted(bank)),
    }
    return files, sorted(right)


def _entries(case: str, amount: int, dice: Dice) -> list[tuple[int, str]]:
    slip = amount + dice.one_of([1, -1]) * dice.one_of([1, 9, 18, 90, 270, 900])
    return {
        "not_in_ledger": [],
        "duplicate": [(amount, "posted")] * 2,
        "wrong_sign": [(-amount, "posted")],
        "wrong_amount": [(slip, "posted")],
        "voided": [(slip, "void"), (amount, "posted")],
    }.get(case, [(amount, "posted")])


def _payments(amount: int, dice: Dice) -> list[int]:
    part = amount * dice.between(20, 80) // 100
    return [part, amount - part] if dice.chance(0.15) else [amount]


def _solve(files: Files, minds: Minds) -> list[Row]:
    skips_void, cuts_off, adds_lines = minds(), minds(), minds()
    entries = read_csv(files["ledger.csv"])
    ledger, bank = defaultdict(list), defaultdict[str, list[int]](list)
    for entry in entries:
        if not (skips_void and entry["status"] == "void"):
            ledger[entry["reference"]].append(cents_in(entry["money_in"]) - cents_in(entry["money_out"]))
    for line in read_csv(files["bank.csv"]):
        (number,) = re.findall(r"TX[- ]?(\d+)", line["text"].upper())
        lines = bank[f"TX-{int(number):04}"]
        if not (cuts_off and line["date"][:7] > entries[0]["date"][:7]) and (adds_lines or not lines):
            lines.append(cents_in(line["amount"]))
    return [
        [reference, _finding(ledger[reference], bank[reference]), money(difference)]
        for reference in sorted({*ledger, *bank})
        if (difference := sum(bank[reference]) - sum(ledger[reference]))
    ]


def _finding(ledger: list[int], bank: list[int]) -> str:
    applies = (not bank, not ledger, len(ledger) > 1, sum(ledger) == -sum(bank), True)
    return _FINDINGS[applies.index(True)]


LEDGER = Kind(
    "ledger",
    _BRIEF,
    ("ledger.csv", "bank.csv"),
    "reconciliation.csv",
    ("reference", "finding", "difference"),
    ("difference",),
    _draw,
    _solve,
    credit_by="finding",
)
