"""REDUCE_PROD."""

from __future__ import annotations

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.fixedpoint import quantize_multiplier, round_half_away
from clbackend.ir.quant import Quant
from clbackend.ir.values import BOOL, INT32, TensorType, Value
from clbackend.kernels.expression import Expression, Result, flatten, primitive
from clbackend.kernels.work import Number, Work, launch
from clbackend.ops.elementwise.base import scale_of
from clbackend.ops.helpers.checks import QUANTIZED
from clbackend.ops.helpers.requantize import saturate, zero_of
from clbackend.ops.reductions.base import Folded, Reduction
from clbackend.ops.reductions.sums import rescaled_quant

_LARGEST_SHIFT = 7


class ReduceProd(Reduction):
    """Integers without quantization wrap."""

    name = "reduce_prod"
    operation = "product"

    def result_quant(self, x: TensorType) -> Quant | None:
        return (
            None
            if x.quant is None and self.out_quant is None
            else rescaled_quant(self.name, x, self.out_quant)
        )

    def of_nothing(self, y: TensorType) -> Number:
        if y.quant is None:
            return 1
        return int(min(round_half_away(1 / scale_of(y)).item() + zero_of(y), np.iinfo(y.dtype).max))

    def reduce(self, y: Value, source: Folded) -> Work:
        product: Expression = Result(y.dtype)
        if y.dtype in QUANTIZED:
            if y.quant is not None:
                return self._quantized(y, source)
            product = primitive("integer.narrow", y.dtype, Result(INT32), element=y.dtype)
        return source.reduce(y, "min" if y.dtype == BOOL else "product", product)

    def _quantized(self, y: Value, source: Folded) -> Work:
        """Each factor is followed by an equal share of the rescaling, so their order decides the rounding."""
        share = scale_of(source.x) / scale_of(y) ** (1 / source.length)
        multiplier, shift = quantize_multiplier(share)
        if shift > _LARGEST_SHIFT:
            raise QuantizationError(
                f"{self.name}: each factor's rescaling {share:g} must be below {2**_LARGEST_SHIFT}"
            )
        formula = flatten(saturate(Result(INT32), y.type), lambda _: "single")
        scalars = {"length": source.length, "inner": source.inner, "zero": zero_of(source.x)}
        scalars |= {"multiplier": min((multiplier + 2**15) >> 16, 2**15 - 1), "right": 15 - shift}
        return launch(
            "reduction/quantized_product",
            y.size,
            reads={"x": source.x},
            writes={"y": y},
            scalars={**scalars, **formula.scalars},
            formula=formula.lines,
        )
