"""Arithmetic on stored values of any two types, and their comparison, as NumPy has them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.ir.dtypes import kind_of, widened
from clbackend.ir.values import (
    BOOL,
    COMPLEX64,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    Array,
    DType,
    TensorType,
    Value,
)
from clbackend.kernels.expression import Expression, Scalar, primitive
from clbackend.ops.elementwise.base import CONVERTIBLE, Elementwise
from clbackend.ops.elementwise.conversion import as_type, complex_parts
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.functions import FUNCTIONS, Function
from clbackend.ops.elementwise.pointwise import as_number
from clbackend.ops.helpers.checks import require_dtype

# By the name that the schema and NumPy share.
RELATIONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
# The row of `FUNCTIONS` for each of NumPy's functions.
_ROWS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "whole_quotient",
    "remainder": "floor_mod",
    "power": "checked_pow",
    "square": "square",
    "maximum": "maximum",
    "minimum": "minimum",
    "negative": "neg",
    "positive": "identity",
    "absolute": "magnitude",
    "bitwise_and": "bitwise_and",
    "bitwise_or": "bitwise_or",
    "bitwise_xor": "bitwise_xor",
    "invert": "bitwise_not",
    "left_shift": "shift_left",
    "right_shift": "shift_right",
}
_ROWS_OF_BOOLS = _ROWS | {"bitwise_xor": "is_unequal", "invert": "not"}


@dataclass(frozen=True)
class PromotedFunction(Elementwise):
    """NumPy's function of that name, with operands and a result of `dtype`."""

    function: str
    dtype: DType

    @property
    def name(self) -> str:
        return self.function

    def element_type(self, *inputs: TensorType) -> tuple[DType, None]:
        for tensor in inputs:
            require_dtype(self.name, "the input", tensor, CONVERTIBLE)
        return self.dtype, None

    def expression(self, y: TensorType, *inputs: Value) -> Expression:
        wide = FLOAT32 if kind_of(self.dtype) == "f" else widened(np.empty(0, self.dtype)).dtype
        operands = (as_type(as_type(as_number(it), self.dtype), wide) for it in inputs)
        return as_type(self._row.build(*operands), self.dtype)

    def evaluate(self, y: TensorType, *inputs: Value) -> Array:
        return np.asarray(getattr(np, self.function)(*(it.data.astype(self.dtype) for it in inputs)))

    def forbidden(self, *inputs: Value) -> Forbidden | None:
        if self._row.forbidden is None or kind_of(self.dtype) == "f":
            return None
        is_unsigned_power = self.function == "power" and kind_of(inputs[1].dtype) != "i"
        return None if is_unsigned_power else self._row.forbidden(self.name, inputs[1])

    @property
    def _row(self) -> Function:
        return FUNCTIONS[(_ROWS_OF_BOOLS if self.dtype == BOOL else _ROWS)[self.function]]


@dataclass(frozen=True)
class PromotedComparison(Elementwise):
    """`kind` is one of RELATIONS."""

    takes_blocks = True
    kind: str

    @property
    def name(self) -> str:
        return self.kind

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, None]:
        for tensor in (a, b):
            require_dtype(self.name, "the input", tensor, CONVERTIBLE)
            if tensor.dtype == COMPLEX64 and self.kind not in ("equal", "not_equal"):
                raise UnsupportedError(f"{self.name}: complex numbers have no order")
        return BOOL, None

    def expression(self, y: TensorType, a: Value, b: Value) -> Expression:
        if COMPLEX64 not in (a.dtype, b.dtype):
            return self._of_reals(a, b)
        real, imaginary = map(self._of_reals, _parts(a), _parts(b))
        return primitive("logic.connect", BOOL, real, imaginary, symbol="&" if self.kind == "equal" else "|")

    def _of_reals(self, a: Expression, b: Expression) -> Expression:
        types = [widened(np.empty(0, it.dtype)).dtype for it in (a, b)]
        common = np.result_type(*types)
        if any(it.kind == "f" for it in types):
            return self._in_type(FLOAT64 if common == FLOAT64 else FLOAT32, a, b)
        if UINT64 not in types:
            return self._in_type(INT32 if np.can_cast(common, INT32) else INT64, a, b)
        # No register holds both signs of 64 bits, so the top bits are compared apart from the rest.
        tops = [_top_bit(it) for it in (a, b)]
        differ = primitive("logic.compare", BOOL, *tops, symbol="!=")
        return primitive(
            "logic.choose", BOOL, differ, self._in_type(INT32, *tops), self._in_type(INT64, a, b), wide=False
        )

    def _in_type(self, dtype: DType, a: Expression, b: Expression) -> Expression:
        function = "encoded.compare_doubles" if dtype == FLOAT64 else "logic.compare"
        return primitive(function, BOOL, as_type(a, dtype), as_type(b, dtype), symbol=RELATIONS[self.kind])


def _parts(x: Expression) -> list[Expression]:
    return complex_parts(x) if x.dtype == COMPLEX64 else [x, Scalar(np.float32(0))]


def _top_bit(x: Expression) -> Expression:
    """What it adds to an integer, in units of 2^63."""
    is_set = primitive("logic.compare", INT32, as_type(x, INT64), np.int64(0), symbol="<")
    return is_set if x.dtype == UINT64 else primitive("basic.subtract", INT32, 0, is_set)
