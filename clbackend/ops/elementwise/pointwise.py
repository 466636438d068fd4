"""Functions of plain numbers, as IEEE 754 and C have them: infinities stay, and integers wrap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.ir.dtypes import is_narrow
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, UINT32, UINT64, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression, Scalar, primitive
from clbackend.ops.elementwise.base import Elementwise, combined
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.rounded import quotient, square_root
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype


class _Function(NamedTuple):
    kinds: str  # NumPy's, of the types that it takes.
    build: Callable[..., Expression]
    on_host: Callable[..., Any] | None = None  # Where NumPy gives the very same numbers.
    gives_bool: bool = False


def _called(name: str, *operands: Expression) -> Expression:
    return primitive("floats.builtin", FLOAT32, *operands, called=name)


def _of_floats(function: str, **options: Any) -> Callable[..., Expression]:
    return partial(primitive, function, FLOAT32, **options)


def _in_own_type(function: str, *operands: Expression, **options: Any) -> Expression:
    return primitive(function, operands[0].dtype, *operands, element=operands[0].dtype, **options)


def _ordered(x: Expression) -> Expression:
    """Registers are signed."""
    return primitive("bits.exclusive_or", INT64, x, np.int64(-(2**63))) if x.dtype == UINT64 else x


def _compared(symbol: str, a: Expression, b: Expression) -> Expression:
    return primitive("logic.compare", BOOL, _ordered(a), _ordered(b), symbol=symbol)


def _chosen(condition: Expression, a: Expression, b: Expression) -> Expression:
    return primitive(
        "logic.choose", a.dtype, condition, a, b, wide=a.dtype.itemsize == 8 or a.dtype == UINT32
    )


def _extreme(is_greatest: bool, a: Expression, b: Expression) -> Expression:
    """A NaN in either is the result."""
    low, high = map(_ordered, (a, b) if is_greatest else (b, a))
    better = primitive("logic.if_less", a.dtype, low, high, b, a)
    is_number = isinstance(b, Scalar) and b.number == b.number
    return primitive("floats.or_nan", FLOAT32, better, b) if a.dtype == FLOAT32 and not is_number else better


def _negated(x: Expression) -> Expression:
    return primitive("floats.negate", FLOAT32, x) if x.dtype == FLOAT32 else _in_own_type("integer.negate", x)


def _magnitude(x: Expression) -> Expression:
    if x.dtype.kind == "i":
        return primitive("logic.if_less", x.dtype, x, x.dtype.type(0), _negated(x), x)
    return _called("fabs", x) if x.dtype == FLOAT32 else x


def _divided(result: str, a: Expression, b: Expression) -> Expression:
    if a.dtype == FLOAT32:
        return quotient(a, b) if result == "truncated" else _called("fmod", a, b)
    if a.dtype == UINT64:
        return primitive("division.unsigned", UINT64, a, b, symbol="/" if result == "truncated" else "%")
    return _in_own_type("division.integer", a, b, result=result)


def _floor_mod(a: Expression, b: Expression) -> Expression:
    rest = _divided("rest", a, b)
    if a.dtype == FLOAT32:
        return _called("copysign", _in_own_type("division.toward_divisor", rest, b), b)
    return rest if a.dtype.kind == "u" else _in_own_type("division.toward_divisor", rest, b)


def _power(base: Expression, exponent: Expression) -> Expression:
    if base.dtype != FLOAT32:
        return _in_own_type("integer.whole_power", base, exponent)
    if not (isinstance(exponent, Scalar) and exponent.number in (1, 2, 3)):
        return _called("pow", base, exponent)
    result = base
    for _ in range(int(exponent.number) - 1):
        result = combined("multiply", result, base)
    return result


def _truncated_quotient(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


_NUMBERS, _ALL = "fiu", "fiub"
_BUILT_IN = "acos acosh asin asinh atan atanh cosh exp expm1 log log1p sinh"
FUNCTIONS: dict[str, _Function] = {
    **{it: _Function("f", partial(_called, it)) for it in _BUILT_IN.split()},
    "add": _Function(_NUMBERS, partial(combined, "add"), np.add),
    "sub": _Function(_NUMBERS, partial(combined, "subtract"), np.subtract),
    "mul": _Function(_NUMBERS, partial(combined, "multiply"), np.multiply),
    "div": _Function(_NUMBERS, partial(_divided, "truncated"), _truncated_quotient),
    "rest": _Function(_NUMBERS, partial(_divided, "rest"), np.fmod),
    "floor_mod": _Function(_NUMBERS, _floor_mod, np.mod),
    "pow": _Function("fi", _power),
    "neg": _Function("fi", _negated, np.negative),
    "magnitude": _Function(_NUMBERS, _magnitude, np.abs),
    "sign": _Function("fi", partial(_in_own_type, "signs.sign"), np.sign),
    "maximum": _Function(_ALL, partial(_extreme, True), np.maximum),
    "minimum": _Function(_ALL, partial(_extreme, False), np.minimum),
    "floor": _Function("f", partial(_called, "floor"), np.floor),
    "ceil": _Function("f", partial(_called, "ceil"), np.ceil),
    "round": _Function("f", _of_floats("floats.round_to_even"), np.rint),
    "sqrt": _Function("f", square_root, np.sqrt),
    "sin": _Function("f", _of_floats("angles.sine")),
    "cos": _Function("f", _of_floats("angles.cosine")),
    "tan": _Function("f", _of_floats("angles.tangent")),
    "erf": _Function("f", _of_floats("floats.error_function")),
    "tanh": _Function("f", _of_floats("floats.hyperbolic_tangent")),
    "logistic": _Function("f", _of_floats("floats.logistic")),
    "gelu": _Function("f", _of_floats("floats.gelu", approximate=False)),
    "tanh_gelu": _Function("f", _of_floats("floats.gelu", approximate=True)),
    "is_equal": _Function(_ALL, partial(_compared, "=="), np.equal, True),
    "is_unequal": _Function(_ALL, partial(_compared, "!="), np.not_equal, True),
    "is_less": _Function(_ALL, partial(_compared, "<"), np.less, True),
    "is_at_most": _Function(_ALL, partial(_compared, "<="), np.less_equal, True),
    "both": _Function("b", partial(primitive, "logic.connect", BOOL, symbol="&"), np.logical_and),
    "either": _Function("b", partial(primitive, "logic.connect", BOOL, symbol="|"), np.logical_or),
    "not": _Function("b", lambda x: primitive("logic.compare", BOOL, x, 0, symbol="=="), np.logical_not),
    "bitwise_and": _Function("iu", partial(_in_own_type, "bits.joined", symbol="&"), np.bitwise_and),
    "bitwise_or": _Function("iu", partial(_in_own_type, "bits.joined", symbol="|"), np.bitwise_or),
    "bitwise_xor": _Function("iu", partial(_in_own_type, "bits.joined", symbol="^"), np.bitwise_xor),
    "shift_left": _Function("iu", partial(_in_own_type, "bits.shifted", symbol="<<")),
    "shift_right": _Function("iu", partial(_in_own_type, "bits.shifted", symbol=">>")),
    "choose": _Function("", _chosen, np.where),
}


@dataclass(frozen=True)
class Pointwise(Elementwise):
    """One of `FUNCTIONS`, of operands that share a type. "choose" takes a condition first."""

    function: str

    @property
    def name(self) -> str:
        return self.function

    def element_type(self, *inputs: TensorType) -> tuple[DType, None]:
        function, dtype = FUNCTIONS[self.function], inputs[-1].dtype
        if self.function == "choose":
            require_dtype(self.name, "the condition", inputs[0], (BOOL,))
            inputs = inputs[1:]
        elif dtype.kind not in function.kinds or is_narrow(dtype) or (dtype.kind == "f" and dtype != FLOAT32):
            raise UnsupportedError(f"{self.name}: it does not take {dtype}")
        require_same_dtype(self.name, *inputs)
        return BOOL if function.gives_bool else dtype, None

    def expression(self, y: TensorType, *inputs: Value) -> Expression:
        return FUNCTIONS[self.function].build(*map(_operand, inputs))

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        on_host = FUNCTIONS[self.function].on_host
        return None if on_host is None else np.asarray(on_host(*(it.data for it in inputs)))

    def forbidden(self, *inputs: Value) -> Forbidden | None:
        if self.function not in ("div", "rest", "floor_mod") or inputs[1].dtype == FLOAT32:
            return None
        return Forbidden(inputs[1], 0, 0, f"{self.name}: division by zero")


def _operand(x: Value) -> Expression:
    is_number = x.is_constant and x.size == 1 and x.dtype in (FLOAT32, INT32, INT64)
    return Scalar(x.data.ravel()[0]) if is_number else x
