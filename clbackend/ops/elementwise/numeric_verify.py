"""NumericVerify, which LiteRT's quantization debugger puts behind each quantized tensor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT16, FLOAT32, INT32, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.functions import combined
from clbackend.ops.elementwise.quantize import Dequantize
from clbackend.ops.helpers.checks import QUANTIZED, require_dtype
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class NumericVerify(Operator):
    """The dequantized `x` less `expected`. A difference of more than `tolerance` steps fails the run."""

    name = "numeric_verify"
    tolerance: float | None = None

    def configure(self, x: TensorType, expected: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (*QUANTIZED, FLOAT16))
        require_dtype(self.name, "the expected tensor", expected, [FLOAT32])
        if x.shape != expected.shape:
            raise ShapeError(f"{self.name}: shapes {x.shape} and {expected.shape} must be equal")
        return Dequantize().configure(x)

    def lower(self, y: Value, x: Value, expected: Value) -> Iterator[Work]:
        yield Map(y, combined("subtract", Dequantize().expression(y.type, x), expected))
        if self.tolerance is not None:
            step = scale_of(x) if x.quant and x.quant.axis is None else 0.0  # As in the reference.
            size = primitive("floats.builtin", FLOAT32, y, called="fabs")
            bound = FLOAT32.type(self.tolerance) * FLOAT32.type(step)
            is_astray = Value(TensorType(y.shape, INT32))
            yield Map(is_astray, primitive("logic.compare", INT32, size, bound, symbol=">"))
            message = f"{self.name}: an element is more than {self.tolerance:g} steps from the expected one"
            yield from Forbidden(is_astray, 1, 1, message).check()
