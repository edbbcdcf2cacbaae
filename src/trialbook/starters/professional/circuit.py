"""Electronics: find the stuck gate on each of three boards, from what a tester measured."""

from collections.abc import Callable, Mapping, Sequence

from trialbook.starters.dice import Dice
from trialbook.starters.professional.model import Files, Kind, Minds, Row, read_csv, write_csv

_BRIEF = """\
Three boards were built to the logic circuit in netlist.csv. Each line there is a gate: its name, its type \
and the two signals that it reads. A signal is one of the inputs A to E, or the output of the gate of that \
name.

On each board exactly one gate is faulty: its output is stuck at 0 or at 1, whatever it reads. Each line \
of measurements.csv is one test of one board, with the inputs that were applied and the outputs that were \
measured at some of the gates. For each board, exactly one such fault explains all of its tests.

Write one row for each board: its name, the name of its faulty gate, and 0 or 1."""

_INPUTS = ("A", "B", "C", "D", "E")
_BOARDS = ("board-1", "board-2", "board-3")
_GATES, _TESTS = 12, 12
#: The gates work on whole numbers, so that each bit can stand for one test.
_TYPES: dict[str, Callable[[int, int], int]] = {
    "AND": lambda a, b: a & b,
    "OR": lambda a, b: a | b,
    "XOR": lambda a, b: a ^ b,
    "NAND": lambda a, b: ~(a & b),
    "NOR": lambda a, b: ~(a | b),
}

_Fault = tuple[str, int]
#: Each signal's values, with a bit for each test.
_Signals = Mapping[str, int]


def _draw(dice: Dice) -> tuple[Files, list[Row]]:
    while True:
        gates = _netlist(dice)
        read = {signal for gate in gates for signal in gate[2:]}
        outputs = [gate[0] for gate in gates if gate[0] not in read]
        vectors = dice.some_of(range(2 ** len(_INPUTS)), _TESTS)
        applied = {name: _packed([vector >> at & 1 for vector in vectors]) for at, name in enumerate(_INPUTS)}
        seen = {fault: _outputs(gates, applied, outputs, fault, _TESTS) for fault in (None, *_faults(gates))}
        patterns = list(seen.values())
        inner = [f for f, pattern in seen.items() if f and f[0] in read and patterns.count(pattern) == 1]
        if len(inner) >= 2 * len(_BOARDS) and len(outputs) <= 4 and read.issuperset(_INPUTS):
            break
    faults = dict(zip(_BOARDS, dice.some_of(inner, len(_BOARDS)), strict=True))
    tests = [
        [board, *(bits >> test & 1 for bits in (*applied.values(), *seen[fault]))]
        for board, fault in faults.items()
        for test in range(_TESTS)
    ]
    files = {
        "netlist.csv": write_csv(("gate", "type", "first", "second"), gates),
        "measurements.csv": write_csv(("board", *_INPUTS, *outputs), tests),
    }
    return files, [[board, gate, str(value)] for board, (gate, value) in faults.items()]


def _netlist(dice: Dice) -> list[Row]:
    signals, gates = list(_INPUTS), []
    for number in range(1, _GATES + 1):
        gates.append([f"G{number}", dice.one_of([*_TYPES, "XOR"]), *dice.some_of(signals[-8:], 2)])
        signals.append(f"G{number}")
    return gates


def _faults(gates: Sequence[Row]) -> list[_Fault]:
    return [(gate[0], value) for gate in gates for value in (0, 1)]


def _packed(bits: Sequence[int]) -> int:
    return sum(bit << at for at, bit in enumerate(bits))


def _outputs(
    gates: Sequence[Row], applied: _Signals, names: Sequence[str], fault: _Fault | None, tests: int
) -> list[int]:
    signals = dict(applied)
    for name, kind, first, second in gates:
        signals[name] = (
            -fault[1] if fault and fault[0] == name else _TYPES[kind](signals[first], signals[second])
        )
    return [signals[name] % 2**tests for name in names]


def _solve(files: Files, minds: Minds) -> list[Row]:
    gates = [list(row.values()) for row in read_csv(files["netlist.csv"])]
    lines, rows = read_csv(files["measurements.csv"]), []
    for board in dict.fromkeys(line["board"] for line in lines):
        tests = [line for line in lines if line["board"] == board][: None if minds() else 3]
        signals = {name: _packed([int(test[name]) for test in tests]) for name in tests[0] if name != "board"}
        outputs = [name for name in signals if name not in _INPUTS]
        measured = [signals[name] for name in outputs]
        gate, value = next(
            f for f in _faults(gates) if _outputs(gates, signals, outputs, f, len(tests)) == measured
        )
        rows.append([board, gate, str(value)])
    return rows


CIRCUIT = Kind(
    "circuit",
    _BRIEF,
    ("netlist.csv", "measurements.csv"),
    "faults.csv",
    ("board", "gate", "stuck_at"),
    ("stuck_at",),
    _draw,
    _solve,
)
