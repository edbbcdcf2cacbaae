"""The built-in tools: a calculator that runs no code, file tools for the work folder, and a shell.

A tool's docstring is its description for the model, so a change to one changes what is measured.
"""

import ast
import asyncio
import itertools
import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from trialbook.agents.tools.function import Tool, ToolFailed
from trialbook.agents.tools.resources import TrialResources
from trialbook.isolation.output import Log
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.records.recording import AgentFailed
from trialbook.records.text import shorten

#: A number stays an exact fraction for as long as possible, so that 0.1 + 0.2 - 0.3 is 0.
Number = Fraction | float
_MOST_BITS = 4096
_MOST_CHARACTERS = 10_000
_MOST_MIB = 8
_MOST_LISTED = 1000
_KEPT_AT_EACH_END = 20_000


def _power(base: Number, exponent: Number) -> Any:
    if isinstance(base, Fraction) and math.fabs(exponent) * (_bits(base) - 1) > _MOST_BITS:
        return math.pow(base, exponent)
    return base**exponent


def _round(value: Number, digits: Number = 0) -> Number:
    """Rounds halves away from zero, as people do on paper."""
    if digits % 1 or not -100 <= digits <= 100:
        raise ValueError("round takes a whole number of digits, up to 100")
    unit = Fraction(10) ** -int(digits)
    return math.floor(abs(Fraction(value)) / unit + Fraction(1, 2)) * (unit if value >= 0 else -unit)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = ("sqrt", "exp", "log", "log10", "log2", "sin", "cos", "tan", "floor", "ceil")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    **{name: getattr(math, name) for name in _FROM_MATH},
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


def calculator(expression: str) -> int | float:
    """Works out arithmetic, such as (17 + 25) * 1.2. It knows + - * / // % **, pi, e, abs, min, max, round, \
sqrt, exp, log, log10, log2, sin, cos, tan, floor and ceil."""
    text = str(expression).strip().replace("^", "**").replace("×", "*").replace("÷", "/").replace("−", "-")
    if len(text) > _MOST_CHARACTERS:
        raise ToolFailed(f"the expression is over {_MOST_CHARACTERS:,} characters long")
    try:
        value = _value(ast.parse(text, mode="eval").body)
        exact = isinstance(value, Fraction) and value.denominator == 1
        return int(value) if exact else float(f"{float(value):.15g}")
    except ZeroDivisionError:
        raise ToolFailed("division by zero") from None
    except OverflowError:
        raise ToolFailed("the result is too large") from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise ToolFailed(f"'{shorten(text)}' cannot be worked out: {error}") from None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            result = Fraction(repr(number)) if math.isfinite(number) else number
        case ast.Name(name) if name in _CONSTANTS:
            result = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_value(left), _value(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*map(_value, arguments))
        case _:
            raise ValueError(f"{shorten(ast.unparse(node), 60)} is not arithmetic")
    return _bounded(result)


def _bounded(result: Any) -> Number:
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    if isinstance(result, float):
        if not math.isfinite(result):
            raise OverflowError
        return result
    exact = Fraction(result)
    return exact if _bits(exact) <= _MOST_BITS else float(exact)


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def list_files(path: str = ".", *, workdir: Path) -> str:
    """Lists the files in a folder and in the folders below it."""
    with _inside(workdir, path) as folder:
        if not folder.is_dir():
            raise ToolFailed(f"{path} is not a folder")
        names = list(itertools.islice(_walk(folder, workdir.resolve()), _MOST_LISTED + 1))
    more = ["[there are more: list a folder further down]"] if len(names) > _MOST_LISTED else []
    return "\n".join([*sorted(names[:_MOST_LISTED]), *more]) or "(no files)"


def read_file(path: str, first_line: int = 1, last_line: int | None = None, *, workdir: Path) -> str:
    """Reads a text file, or some of its lines, counted from 1."""
    if first_line < 1 or (last_line is not None and last_line < first_line):
        raise ToolFailed("first_line is 1 or more, and last_line is not before it")
    with _inside(workdir, path) as file:
        lines = _content(file, path).splitlines(keepends=True)
    if first_line > max(len(lines), 1):
        raise ToolFailed(f"{path} ends at line {len(lines)}")
    return b"".join(lines[first_line - 1 : last_line]).decode("utf-8", "replace")


def write_file(path: str, text: str, *, workdir: Path) -> str:
    """Writes a text file, in place of any with that name, and makes the folders that it needs."""
    with _inside(workdir, path) as file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
    return f"wrote {path}"


def edit_file(path: str, old: str, new: str, *, workdir: Path) -> str:
    """Replaces the text `old`, which must occur exactly once in the file, with `new`."""
    with _inside(workdir, path) as file:
        content = _content(file, path)
        if not old or (found := content.count(old.encode())) == 0:
            raise ToolFailed(f"{path} does not hold that text")
        if found > 1:
            raise ToolFailed(f"{path} holds that text {found} times. Give more of what is around it.")
        file.write_bytes(content.replace(old.encode(), new.encode()))
    return f"edited {path}"


@contextmanager
def _inside(workdir: Path, path: str) -> Iterator[Path]:
    """Yields the path with every link followed, if it is in the work folder. Errors name it as given."""
    try:
        target = Path(os.path.realpath(workdir / path))
        # realpath gives up at a loop of links, so the result is checked for links again.
        if not target.is_relative_to(workdir.resolve()) or any(
            map(Path.is_symlink, (target, *target.parents))
        ):
            raise ToolFailed(f"{path} is outside the work folder. Give a path relative to it.")
        # Opening a pipe would wait for ever.
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise ToolFailed(f"{path} is not an ordinary file")
        yield target
    except OSError as error:
        raise ToolFailed(f"{path}: {error.strerror}") from None


def _content(file: Path, path: str) -> bytes:
    if file.stat().st_size > _MOST_MIB * 2**20:
        raise ToolFailed(f"{path} is over {_MOST_MIB} MiB")
    return file.read_bytes()


def _walk(top: Path, workdir: Path) -> Iterator[str]:
    """Lists the nearest files first, so that a deep folder of packages cannot crowd out the rest."""
    folders = [top]
    for folder in folders:
        for entry in sorted(folder.iterdir()):
            is_folder = not entry.is_symlink() and entry.is_dir()
            if is_folder and entry.name != ".git":
                folders.append(entry)
            yield entry.relative_to(workdir).as_posix() + ("/" if is_folder else "")


class _ClippedLog(Log):
    """Keeps only the start and the end of a command's output."""

    def __init__(self) -> None:
        self._head = self._tail = ""
        self._size = 0

    def write(self, text: str) -> None:
        room = _KEPT_AT_EACH_END - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_KEPT_AT_EACH_END:]
        self._size += len(text)

    def text(self) -> str:
        return join_ends(self._head, self._size - len(self._head) - len(self._tail), self._tail)


def join_ends(head: str, left_out: int, tail: str) -> str:
    return f"{head}\n[{left_out:,} characters left out]\n{tail}" if left_out else head + tail


def shell_tool(sandbox: Sandbox) -> Tool:
    sandbox.need()
    program = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"

    async def shell(
        command: str, timeout: Annotated[float, Field(gt=0)] = 120, *, resources: TrialResources
    ) -> str:
        """Runs a shell command in the work folder, for at most `timeout` seconds, and returns its output. \
Each command starts afresh: only the folder's files last."""
        return await resources.run(lambda: _run(sandbox, program, command, timeout, resources))

    return Tool(shell, filled_in=("resources",))


async def _run(
    sandbox: Sandbox, program: str, command: str, seconds: float, resources: TrialResources
) -> str:
    # Both streams share one pipe, so they keep their order, and output before a time-out is kept.
    words, output = [program, "-c", f"exec 1>&2; {command}"], _ClippedLog()
    most_bytes = resources.attempt.max_reply_bytes
    try:
        async with asyncio.timeout(seconds):
            done = await sandbox.run(
                words, folder=resources.workdir, stdin="", log=output, most_bytes=most_bytes
            )
    except TimeoutError:
        raise ToolFailed(f"the command was ended after {seconds:g} s\n{output.text()}".rstrip()) from None
    except AgentFailed as broken:  # The sandbox itself did not start.
        resources.attempt.account.halt(broken)
    if done.flooded or done.code:
        ending = "was ended for writing too much" if done.flooded else done.ending()
        raise ToolFailed(f"the command {ending}\n{output.text()}".rstrip())
    return output.text()
