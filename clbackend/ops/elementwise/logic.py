"""Comparisons, and the logical operators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.ir.values import BOOL, INT16, INT32, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import EVERY_TYPE, NUMBERS, Elementwise, require_same_quant, scale_of
from clbackend.ops.elementwise.scaling import reach, scaled
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_dtype, require_same_dtype
from clbackend.ops.helpers.requantize import centered

# By the name that the schema and NumPy share.
RELATIONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
CONNECTIVES = {"logical_and": "&", "logical_or": "|"}

# The reference compares quantized values as reals rounded to this many fractional bits.
_FRACTION_BITS = 8


@dataclass(frozen=True)
class _Predicate(Elementwise):
    kind: str

    @property
    def name(self) -> str:
        return self.kind

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        return np.asarray(getattr(np, self.kind)(*(it.data for it in inputs)))


@dataclass(frozen=True)
class Comparison(_Predicate):
    """`kind` is one of RELATIONS."""

    widens_halves = True
    # As for `Unscaled`. The reference orders int16 values as they are stored, even where scales differ.
    ignores_quant: bool = False

    @property
    def is_ordering(self) -> bool:
        return self.kind not in ("equal", "not_equal")

    def compares_reals(self, a: TensorType, b: TensorType) -> bool:
        is_quantized = a.dtype in QUANTIZED and bool(a.quant or b.quant)
        return is_quantized and not (a.dtype == INT16 and self.is_ordering)

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, None]:
        require_same_dtype(self.name, a, b)
        require_dtype(self.name, "the input", a, NUMBERS if self.is_ordering else EVERY_TYPE)
        if self.compares_reals(a, b):
            per_tensor(self.name, "input 0", a.quant)
            per_tensor(self.name, "input 1", b.quant)
        elif not self.ignores_quant:
            require_same_quant(self.name, a, b)
        return BOOL, None

    def expression(self, y: TensorType, a: Value, b: Value) -> Expression:
        operands = map(_real, (a, b)) if self.compares_reals(a.type, b.type) else (a, b)
        function = "logic.connect" if a.dtype == BOOL else "logic.compare"
        return primitive(function, BOOL, *operands, symbol=RELATIONS[self.kind])

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        return None if self.compares_reals(*(it.type for it in inputs)) else super().evaluate(y, *inputs)


class Logical(_Predicate):
    """`kind` is one of CONNECTIVES, or "logical_not"."""

    def element_type(self, *inputs: TensorType) -> tuple[DType, None]:
        for tensor in inputs:
            require_dtype(self.name, "the input", tensor, (BOOL,))
        return BOOL, None

    def expression(self, y: TensorType, *inputs: Value) -> Expression:
        if self.kind in CONNECTIVES:
            return primitive("logic.connect", BOOL, *inputs, symbol=CONNECTIVES[self.kind])
        return primitive("logic.compare", BOOL, *inputs, 0, symbol="==")


def _real(x: Value) -> Expression:
    fine = primitive("basic.multiply", INT32, centered(x, x.type), 1 << _FRACTION_BITS)
    return scaled(fine, scale_of(x), reach(x) << _FRACTION_BITS)
