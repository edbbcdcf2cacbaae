"""The built-in calculator. It reads arithmetic, and runs no code."""

import ast
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from trialbook.agents.tools import ToolFailed
from trialbook.records.text import shorten

#: Exact as long as it can be, so that 0.1 + 0.2 - 0.3 is 0.
Number = Fraction | float

_MOST_BITS = 4096
_MOST_CHARACTERS = 10_000


def _power(base: Number, exponent: Number) -> Any:
    if isinstance(base, Fraction) and math.fabs(exponent) * (_bits(base) - 1) > _MOST_BITS:
        return math.pow(base, exponent)
    return base**exponent


def _round(value: Number, digits: Number = 0) -> Number:
    """Halves go away from zero, as on paper."""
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
