"""DIV. A zero divisor is an error for integers only."""

from __future__ import annotations

from clbackend.fixedpoint import quantize_multiplier
from clbackend.ir.values import FLOAT32, INT32, TensorType, Value
from clbackend.kernels.expression import Expression, primitive
from clbackend.ops.elementwise.base import Arithmetic, scale_of
from clbackend.ops.elementwise.domain import Forbidden, zero_divisors
from clbackend.ops.helpers.requantize import centered, saturate, zero_of


class Div(Arithmetic):
    name = "div"
    plain_types = (FLOAT32, INT32)
    stays_finite = True
    symmetric_inputs = symmetric_result = False

    def forbidden(self, a: Value, b: Value) -> Forbidden | None:
        zero = zero_of(b) if self.is_quantized(b.type) else 0
        return None if b.dtype == FLOAT32 else zero_divisors(self.name, b, zero)

    def quantized(self, y: TensorType, a: Value, b: Value) -> Expression:
        factor = quantize_multiplier(scale_of(a) / (scale_of(b) * scale_of(y)))
        ratio = primitive("division.scaled", INT32, centered(a, a.type), centered(b, b.type), *factor)
        return saturate(ratio, y, self.activation)
