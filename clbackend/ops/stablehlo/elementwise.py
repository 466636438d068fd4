"""StableHLO's operators of two operands. They compute on stored values, and clamp nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, UINT16, UINT32, UINT64, DType, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import EVERY_TYPE, HALVES, Elementwise, Unscaled, combined
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype

COMPUTABLE = (*EVERY_TYPE, UINT16, UINT32, UINT64)  # Those that plain OpenCL C has arithmetic for.
_INTEGERS = tuple(it for it in COMPUTABLE if it not in (FLOAT32, BOOL))


@dataclass(frozen=True)
class StablehloArithmetic(Elementwise):
    """Integers wrap. As in the reference, an extreme is `a` where either operand is NaN."""

    widens_halves = True
    operation: Literal["add", "multiply", "maximum", "minimum"]

    @property
    def name(self) -> str:
        return f"stablehlo_{self.operation}"

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, None]:
        require_same_dtype(self.name, a, b)
        require_dtype(self.name, "the input", a, (*COMPUTABLE, *HALVES, FLOAT64))
        return a.dtype, None

    def expression(self, y: TensorType, a: Value, b: Value) -> Expression:
        if y.dtype == BOOL:
            symbol = "|" if self.operation in ("add", "maximum") else "&"
            return primitive("logic.connect", BOOL, a, b, symbol=symbol)
        if y.dtype == FLOAT64:
            return primitive("stablehlo.on_doubles", FLOAT64, a, b, operation=self.operation)
        if self.operation in ("add", "multiply"):
            return combined(self.operation, a, b)
        choice = "stablehlo.if_less_unsigned" if y.dtype == UINT64 else "logic.if_less"
        return primitive(choice, y.dtype, *((a, b) if self.operation == "maximum" else (b, a)), b, a)


class StablehloAnd(Unscaled):
    name = "stablehlo_and"
    plain_types = (*_INTEGERS, BOOL)

    def plain(self, a: Value, b: Value) -> Expression:
        if a.dtype == BOOL:
            return primitive("logic.connect", BOOL, a, b, symbol="&")
        return primitive("stablehlo.common_bits", a.dtype, a, b)


class StablehloShiftLeft(Unscaled):
    """A count that is negative, or not below the type's bits, gives 0."""

    name = "stablehlo_shift_left"
    plain_types = _INTEGERS

    def plain(self, x: Value, count: Value) -> Expression:
        return primitive("stablehlo.shift_left", x.dtype, x, count, element=x.dtype)
