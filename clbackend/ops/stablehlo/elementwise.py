"""StableHLO's operators of two operands. They compute on stored values, and clamp nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, UINT16, UINT32, UINT64, DType, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import EVERY_TYPE, Elementwise, combined
from clbackend.ops.helpers.checks import require_dtype, require_same_dtype

COMPUTABLE = (*EVERY_TYPE, UINT16, UINT32, UINT64)  # Those that plain OpenCL C has arithmetic for.
_BIT_PATTERNS = tuple(it for it in COMPUTABLE if it != FLOAT32)


@dataclass(frozen=True)
class StablehloArithmetic(Elementwise):
    """Integers wrap. As in the reference, an extreme is `a` where either operand is NaN."""

    widens_halves = True
    operation: Literal["add", "multiply", "maximum", "minimum"]

    @property
    def name(self) -> str:
        return f"stablehlo_{self.operation}"

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, None]:
        return _common_type(self.name, a, b, (*COMPUTABLE, FLOAT64))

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


class StablehloAnd(Elementwise):
    name = "stablehlo_and"

    def element_type(self, a: TensorType, b: TensorType) -> tuple[DType, None]:
        return _common_type(self.name, a, b, _BIT_PATTERNS)

    def expression(self, y: TensorType, a: Value, b: Value) -> Expression:
        if y.dtype == BOOL:
            return primitive("logic.connect", BOOL, a, b, symbol="&")
        return primitive("stablehlo.common_bits", y.dtype, a, b)


class StablehloShiftLeft(Elementwise):
    """A count that is negative, or not below the type's bits, gives 0."""

    name = "stablehlo_shift_left"

    def element_type(self, x: TensorType, count: TensorType) -> tuple[DType, None]:
        return _common_type(self.name, x, count, tuple(it for it in _BIT_PATTERNS if it != BOOL))

    def expression(self, y: TensorType, x: Value, count: Value) -> Expression:
        return primitive("stablehlo.shift_left", y.dtype, x, count, element=y.dtype)


def _common_type(owner: str, a: TensorType, b: TensorType, allowed: tuple[DType, ...]) -> tuple[DType, None]:
    require_same_dtype(owner, a, b)
    require_dtype(owner, "the input", a, allowed)
    return a.dtype, None
