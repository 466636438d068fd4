"""The one table of functions of plain numbers. Infinities stay, and integers wrap.

Where formats disagree, as on the maximum of a NaN, each meaning has a row, and the importer names its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clbackend.ir.sizes import Length, larger, smaller
from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, INT64, UINT32, UINT64, Array, Value
from clbackend.kernels.expression import Expression, Scalar, primitive
from clbackend.ops.elementwise import of_sizes
from clbackend.ops.elementwise.domain import Forbidden, negative_exponents, zero_divisors
from clbackend.ops.elementwise.rounded import quotient, square_root


class Function(NamedTuple):
    kinds: str  # NumPy's. It takes every computable type of these kinds, and perhaps a few others.
    operands: int
    build: Callable[..., Expression]
    on_host: Callable[..., Any] | None = None  # Where NumPy gives the reference's numbers, else None.
    on_sizes: Callable[..., Length] | None = None  # For free integers, where it keeps more of their form.
    gives_bool: bool = False
    forbidden: Callable[[str, Value], Forbidden] | None = None  # Of a second operand that holds integers.


def combined(operation: str, a: Expression, b: Expression) -> Expression:
    """Add, subtract or multiply in the operands' own type."""
    if a.dtype == FLOAT32:
        return primitive(f"basic.{operation}", FLOAT32, a, b)
    if a.dtype == FLOAT64:
        return primitive("encoded.on_doubles", FLOAT64, a, b, operation=operation)
    if a.dtype == BOOL:
        return _joined("|" if operation == "add" else "&", a, b)
    return _in_own_type("integer.wrapping", a, b, operation=operation)


def _called(name: str, *operands: Expression) -> Expression:
    return primitive("floats.builtin", FLOAT32, *operands, called=name)


def _of_floats(function: str, **options: Any) -> Callable[..., Expression]:
    return partial(primitive, function, FLOAT32, **options)


def _in_own_type(function: str, *operands: Expression, **options: Any) -> Expression:
    return primitive(function, operands[0].dtype, *operands, element=operands[0].dtype, **options)


def _joined(symbol: str, a: Expression, b: Expression) -> Expression:
    return primitive("logic.connect" if a.dtype == BOOL else "bits.joined", a.dtype, a, b, symbol=symbol)


def _ordered(x: Expression) -> Expression:
    """Registers are signed."""
    return primitive("bits.joined", INT64, x, np.int64(-(2**63)), symbol="^") if x.dtype == UINT64 else x


def _compared(symbol: str, a: Expression, b: Expression) -> Expression:
    if a.dtype == BOOL and symbol in ("==", "!="):  # Any byte but 0 is true.
        return _joined(symbol, a, b)
    return primitive("logic.compare", BOOL, _ordered(a), _ordered(b), symbol=symbol)


def _comparison(symbol: str, on_host: Callable[..., Any], on_sizes: Callable[..., Length]) -> Function:
    return Function("fiub", 2, partial(_compared, symbol), on_host, on_sizes, gives_bool=True)


def _chosen(condition: Expression, a: Expression, b: Expression) -> Expression:
    is_wide = a.dtype.itemsize == 8 or a.dtype == UINT32
    return primitive("logic.choose", a.dtype, condition, a, b, wide=is_wide)


def _extreme_or_first(which: str, a: Expression, b: Expression) -> Expression:
    if a.dtype == FLOAT64:
        return primitive("encoded.on_doubles", FLOAT64, a, b, operation=which)
    if a.dtype == BOOL:
        return _joined("|" if which == "maximum" else "&", a, b)
    low, high = (a, b) if which == "maximum" else (b, a)
    return primitive("logic.if_less", a.dtype, _ordered(low), _ordered(high), b, a)


def _extreme_or_second(which: str, a: Expression, b: Expression) -> Expression:
    return _extreme_or_first(which, b, a)


def _extreme_or_nan(which: str, a: Expression, b: Expression) -> Expression:
    better = _extreme_or_first(which, a, b)
    is_number = isinstance(b, Scalar) and b.number == b.number
    return primitive("floats.or_nan", FLOAT32, better, b) if a.dtype == FLOAT32 and not is_number else better


def _negated(x: Expression) -> Expression:
    return primitive("floats.negate", FLOAT32, x) if x.dtype == FLOAT32 else _in_own_type("integer.negate", x)


def _magnitude(x: Expression) -> Expression:
    if x.dtype.kind == "i":
        return primitive("logic.if_less", x.dtype, x, x.dtype.type(0), _negated(x), x)
    return _called("fabs", x) if x.dtype == FLOAT32 else x


def _square(x: Expression) -> Expression:
    return combined("multiply", x, x)


def _leaky(x: Expression, slope: Expression) -> Expression:
    return primitive("logic.if_less", FLOAT32, x, 0.0, combined("multiply", x, slope), x)


def _division(
    kinds: str, build: Callable[..., Expression], on_host: Callable[..., Any], on_sizes: Callable[..., Length]
) -> Function:
    return Function(kinds, 2, build, on_host, on_sizes, forbidden=zero_divisors)


def _divided(result: str, a: Expression, b: Expression) -> Expression:
    if a.dtype == FLOAT32:
        return quotient(a, b) if result == "truncated" else _called("fmod", a, b)
    if a.dtype == UINT64:
        return primitive("division.unsigned", UINT64, a, b, symbol="/" if result == "truncated" else "%")
    return _in_own_type("division.integer", a, b, result=result)


def _floor_div(a: Expression, b: Expression) -> Expression:
    if a.dtype == FLOAT32:
        return primitive("division.float_floor", FLOAT32, quotient(a, b), a, b)
    return _divided("floored", a, b)


def _whole_quotient(a: Expression, b: Expression) -> Expression:
    """What goes with the remainder, as in NumPy. An infinity has none."""
    if a.dtype != FLOAT32:
        return _divided("truncated" if a.dtype.kind == "u" else "floored", a, b)
    rest, zero, half, one = _divided("rest", a, b), *(Scalar(np.float32(it)) for it in (0, 0.5, 1))
    near = quotient(combined("subtract", a, rest), b)
    near = _chosen(_compared("!=", _floor_rest(a, b), rest), combined("subtract", near, one), near)
    below = _called("floor", near)
    whole = _chosen(_compared(">", combined("subtract", near, below), half), _called("ceil", near), below)
    has_zero = _joined("|", _compared("==", near, zero), _compared("==", b, zero))
    return _chosen(has_zero, _called("floor", quotient(a, b)), whole)


def _floor_rest(a: Expression, b: Expression) -> Expression:
    rest = _divided("rest", a, b)
    return rest if a.dtype.kind == "u" else _in_own_type("division.toward_divisor", rest, b)


def _floor_mod(a: Expression, b: Expression) -> Expression:
    """Even a zero has the divisor's sign, where `_floor_rest` gives it the dividend's."""
    return _called("copysign", _floor_rest(a, b), b) if a.dtype == FLOAT32 else _floor_rest(a, b)


def _power(base: Expression, exponent: Expression) -> Expression:
    if base.dtype == UINT64:  # Registers are signed. From 2^62 on, powers repeat with that period.
        lowered = combined(
            "subtract", _joined("|", exponent, Scalar(np.int64(2**62))), Scalar(np.int64(-(2**63)))
        )
        exponent = primitive("logic.if_less", UINT64, exponent, np.int64(0), lowered, exponent)
    if base.dtype != FLOAT32:
        return _in_own_type("integer.whole_power", base, exponent)
    if not (isinstance(exponent, Scalar) and exponent.number in (1, 2, 3)):
        return _called("pow", base, exponent)
    result = base
    for _ in range(int(exponent.number) - 1):
        result = combined("multiply", result, base)
    return result


def _float_power(base: Array, exponent: Array) -> Any:
    """Exports take the side of a square as `count ** 0.5`, so a whole result must be exact."""
    return np.power(base, exponent, dtype=FLOAT64) if base.dtype.kind == "f" else None


def _truncated_quotient(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _floored_quotient(a: Array, b: Array) -> Any:
    return np.floor(a.astype(FLOAT64) / b) if a.dtype.kind == "f" else a // b


def _clamped_shift(x: Array, count: Array) -> Any:
    return x >> np.clip(count, 0, 8 * x.itemsize - 1)


_NUMBERS, _ALL = "fiu", "fiub"
_BUILT_IN = "acos acosh asin asinh atan atanh cosh exp expm1 log log1p sinh"
FUNCTIONS: dict[str, Function] = {
    "identity": Function(_ALL, 1, lambda x: x, lambda x: x, lambda x: x),
    "add": Function(_NUMBERS, 2, partial(combined, "add"), np.add, operator.add),
    "sub": Function(_NUMBERS, 2, partial(combined, "subtract"), np.subtract, operator.sub),
    "mul": Function(_NUMBERS, 2, partial(combined, "multiply"), np.multiply, operator.mul),
    "square": Function(_NUMBERS, 1, _square, np.square),
    "squared_difference": Function(
        _NUMBERS, 2, lambda a, b: _square(combined("subtract", a, b)), lambda a, b: np.square(a - b)
    ),
    "div": _division(
        _NUMBERS, partial(_divided, "truncated"), _truncated_quotient, of_sizes.truncated_quotient
    ),
    "rest": _division(_NUMBERS, partial(_divided, "rest"), np.fmod, of_sizes.rest),
    "floor_div": _division("fi", _floor_div, _floored_quotient, operator.floordiv),
    "whole_quotient": _division(_NUMBERS, _whole_quotient, np.floor_divide, operator.floordiv),
    "floor_mod": _division(_NUMBERS, _floor_mod, np.mod, operator.mod),
    "floor_rest": _division(_NUMBERS, _floor_rest, np.mod, operator.mod),
    "pow": Function("fi", 2, _power, _float_power),  # An integer's negative power is truncated.
    "checked_pow": Function("fi", 2, _power, np.power, forbidden=negative_exponents),
    "neg": Function("fi", 1, _negated, np.negative, operator.neg),
    "magnitude": Function(_NUMBERS, 1, _magnitude, np.abs, abs),
    "sign": Function("fi", 1, partial(_in_own_type, "signs.sign"), np.sign),
    # Where either operand is NaN, these give NaN, the first operand and the second.
    "maximum": Function(_ALL, 2, partial(_extreme_or_nan, "maximum"), np.maximum, larger),
    "minimum": Function(_ALL, 2, partial(_extreme_or_nan, "minimum"), np.minimum, smaller),
    "maximum_or_first": Function(_ALL, 2, partial(_extreme_or_first, "maximum")),
    "minimum_or_first": Function(_ALL, 2, partial(_extreme_or_first, "minimum")),
    "maximum_or_second": Function(
        _ALL, 2, partial(_extreme_or_second, "maximum"), lambda a, b: np.where(a > b, a, b), larger
    ),
    "minimum_or_second": Function(
        _ALL, 2, partial(_extreme_or_second, "minimum"), lambda a, b: np.where(a < b, a, b), smaller
    ),
    "floor": Function("f", 1, partial(_called, "floor"), np.floor),
    "ceil": Function("f", 1, partial(_called, "ceil"), np.ceil),
    "round": Function("f", 1, _of_floats("floats.round_to_even"), np.rint),
    "sqrt": Function("f", 1, square_root, np.sqrt),
    "rsqrt": Function("f", 1, lambda x: quotient(1.0, square_root(x)), lambda x: np.reciprocal(np.sqrt(x))),
    **{name: Function("f", 1, partial(_called, name)) for name in _BUILT_IN.split()},
    "atan2": Function("f", 2, partial(_called, "atan2")),
    "sin": Function("f", 1, _of_floats("angles.sine")),
    "cos": Function("f", 1, _of_floats("angles.cosine")),
    "tan": Function("f", 1, _of_floats("angles.tangent")),
    "erf": Function("f", 1, _of_floats("floats.error_function")),
    "tanh": Function("f", 1, _of_floats("floats.hyperbolic_tangent")),
    "library_tanh": Function("f", 1, partial(_called, "tanh")),  # OpenCL's own, whose last bits differ.
    "logistic": Function("f", 1, _of_floats("floats.logistic")),
    "gelu": Function("f", 1, _of_floats("floats.gelu", approximate=False)),
    "tanh_gelu": Function("f", 1, _of_floats("floats.gelu", approximate=True)),
    "elu": Function("f", 1, _of_floats("signs.elu")),
    "hard_swish": Function("f", 1, _of_floats("floats.hard_swish")),
    "leaky": Function("f", 2, _leaky),
    "is_equal": _comparison("==", np.equal, lambda a, b: 1 - of_sizes.is_unequal(a, b)),
    "is_unequal": _comparison("!=", np.not_equal, of_sizes.is_unequal),
    "is_less": _comparison("<", np.less, of_sizes.is_less),
    "is_at_most": _comparison("<=", np.less_equal, lambda a, b: of_sizes.is_less(a, b + 1)),
    "is_greater": _comparison(">", np.greater, lambda a, b: of_sizes.is_less(b, a)),
    "is_at_least": _comparison(">=", np.greater_equal, lambda a, b: of_sizes.is_less(b, a + 1)),
    "both": Function("b", 2, partial(_joined, "&"), np.logical_and, operator.mul),
    "either": Function("b", 2, partial(_joined, "|"), np.logical_or, larger),
    "not": Function(
        "b", 1, lambda x: primitive("logic.compare", BOOL, x, 0, symbol="=="), np.logical_not, lambda x: 1 - x
    ),
    "bitwise_and": Function("iu", 2, partial(_joined, "&"), np.bitwise_and),
    "bitwise_or": Function("iu", 2, partial(_joined, "|"), np.bitwise_or),
    "bitwise_not": Function(
        "iu", 1, lambda x: combined("subtract", _negated(x), Scalar(x.dtype.type(1))), np.invert
    ),
    "bitwise_xor": Function("iu", 2, partial(_joined, "^"), np.bitwise_xor),
    # A count that is negative, or not below the type's bits, shifts everything out, or else is clamped.
    "shift_left": Function("iu", 2, partial(_in_own_type, "bits.shifted", symbol="<<")),
    "shift_right": Function("iu", 2, partial(_in_own_type, "bits.shifted", symbol=">>")),
    "clamped_shift_right": Function("i", 2, partial(_in_own_type, "bits.shift_right"), _clamped_shift),
    "choose": Function(_ALL, 3, _chosen, np.where, of_sizes.chosen),  # The condition comes first.
}
