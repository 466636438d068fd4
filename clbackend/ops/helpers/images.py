"""Operators that change an image's height and width, and keep its type and channels."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar

from clbackend.ir.values import FLOAT32, DType, TensorType, Value
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import QUANTIZED, per_tensor, require_dtype, require_rank
from clbackend.ops.helpers.windows import Sides
from clbackend.ops.movement.transpose import ToLayout
from clbackend.ops.operator import Operator


class ImageOperator(Operator):
    """Subclasses see only NHWC: an NCHW tensor is transposed on the way in and out."""

    dtypes: ClassVar[tuple[DType, ...]] = (FLOAT32, *QUANTIZED)

    @abstractmethod
    def out_size(self, x: TensorType) -> Sides:
        """Check the options against an NHWC input, and infer the result's height and width."""

    @abstractmethod
    def lower_nhwc(self, y: Value, x: Value) -> Iterator[Work]: ...

    def configure(self, x: TensorType) -> TensorType:
        require_rank(self.name, "the input", x, 4)
        require_dtype(self.name, "the input", x, self.dtypes)
        if x.quant is not None:
            per_tensor(self.name, "the input", x.quant)
        if x.layout == "NCHW":
            return ToLayout("NCHW").configure(self.configure(ToLayout("NHWC").configure(x)))
        return replace(x, shape=(x.shape[0], *self.out_size(x), x.shape[3]))

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        return through_nhwc(y, x, self.lower_nhwc)


def through_nhwc(y: Value, x: Value, lower: Callable[[Value, Value], Iterator[Work]]) -> Iterator[Work]:
    """`lower(y, x)`, between two transposes if they are NCHW."""
    if x.type.layout != "NCHW":
        yield from lower(y, x)
        return
    inward = ToLayout("NHWC")
    source, result = Value(inward.configure(x.type)), Value(inward.configure(y.type))
    yield from inward.lower(source, x)
    yield from lower(result, source)
    yield from ToLayout("NCHW").lower(y, result)
