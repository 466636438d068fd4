"""ONNX's DynamicQuantizeLinear."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.values import FLOAT32, UINT8, TensorType, Value
from clbackend.kernels.copy import Copy, View, fill
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.hybrid import QuantizeRows
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.operator import Operator


class DynamicQuantize(Operator):
    """Gives unsigned codes on a grid that spans the whole tensor and zero, then its scale and zero point."""

    name = "dynamic_quantize"

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        require_dtype(self.name, "the input", x, [FLOAT32])
        return TensorType(x.shape, UINT8), TensorType((), FLOAT32), TensorType((), UINT8)

    def lower(self, results: tuple[Value, ...], x: Value) -> Iterator[Work]:
        codes, scale, zero = results
        if not x.size:
            yield from (fill(View.of(scale), 1), fill(View.of(zero), 0))
            return
        row, real_zero = Value(TensorType((1, x.size), UINT8)), Value(scale.type)
        yield QuantizeRows(x, row, scale, real_zero, asymmetric=True)
        yield Copy(View.of(row).reshape(codes.shape), View.of(codes))
        yield Map(zero, primitive("floats.truncate", UINT8, real_zero, element=UINT8))
